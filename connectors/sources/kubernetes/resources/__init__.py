"""Every resource that is read from an API server. Each has a file here, named as in a role, that declares RESOURCE."""

from importlib import import_module
from pkgutil import iter_modules

from connectors.sources.kubernetes.resource import Resource, Use


def _declared_in(name: str) -> Resource:
    resource: Resource = import_module(f"{__name__}.{name}").RESOURCE
    if resource.plural != name:
        raise ImportError(f"{name}.py declares the resource {resource.plural}")
    return resource


RESOURCES = sorted((_declared_in(module.name) for module in iter_modules(__path__)), key=lambda each: each.group)
BY_KIND = {resource.kind: resource for resource in RESOURCES}
BY_USE: dict[Use, list[Resource]] = {
    use: [each for each in RESOURCES if use in each.uses] for resource in RESOURCES for use in resource.uses
}
