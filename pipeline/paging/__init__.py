"""Who is paged. It knows kinds only through the catalog that it is given."""
