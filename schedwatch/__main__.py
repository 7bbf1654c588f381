from schedwatch.cli import main

main()
