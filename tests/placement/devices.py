"""Objects of dynamic resource allocation for tests, valid enough for a real API server."""

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
OF_DRIVER = f'device.driver == "{DRIVER}"'


def _selectors(expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", *expressions, **spec):
    spec = {"selectors": _selectors(expressions or [OF_DRIVER])} | spec
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def device(name, *, memory="40Gi", version="1.2.0", fields=None, **attributes):
    typed = {key: {{str: "string", int: "int", bool: "bool"}[type(value)]: value} for key, value in attributes.items()}
    body = {"attributes": typed | {"driverVersion": {"version": version}}, "capacity": {"memory": {"value": memory}}}
    return {"name": name} | body | (fields or {})


def resource_slice(pool, devices, *, name=None, driver=DRIVER, generation=1, slices=1, **spec):
    """For the node that is called as the pool is, unless `spec` says which nodes reach it."""
    reach = {} if spec.keys() & {"nodeSelector", "allNodes", "perDeviceNodeSelection"} else {"nodeName": pool}
    spec |= {"driver": driver, "pool": {"name": pool, "generation": generation, "resourceSliceCount": slices}}
    spec |= reach | ({"devices": devices} if devices else {})
    return {"apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": name or pool}, "spec": spec}


def gpus(node, count, **attributes):
    return resource_slice(node, [device(f"gpu-{number}", **attributes) for number in range(count)])


def asking(count=1, *expressions, of_class="gpu", **more):
    """A count of None asks for all."""
    amount = {"allocationMode": "All"} if count is None else {"allocationMode": "ExactCount", "count": count}
    return {"deviceClassName": of_class, "selectors": _selectors(expressions)} | amount | more


def _devices(requests, constraints):
    """A request that is a list is its alternatives."""
    entries = [
        {"firstAvailable": [{"name": f"choice-{index}"} | each for index, each in enumerate(request)]}
        if isinstance(request, list)
        else {"exactly": request}
        for request in requests
    ]
    named = [{"name": f"request-{index}"} | entry for index, entry in enumerate(entries)]
    return {"devices": {"requests": named, "constraints": list(constraints)}}


def resource_claim(name, *requests, constraints=()):
    metadata = {"name": name, "namespace": "shop"}
    spec = _devices(requests or [asking()], constraints)
    return {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata, "spec": spec}


def claim_template(name, *requests, constraints=()):
    claim = resource_claim(name, *requests, constraints=constraints)
    return claim | {"kind": "ResourceClaimTemplate", "spec": {"spec": claim["spec"]}}


def allocated(name, node, *devices, holder="other", pool=None, **result):
    """A claim that has these devices of the node."""
    results = [
        {"request": "request-0", "driver": DRIVER, "pool": pool or node, "device": each} | result for each in devices
    ]
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [by_name]}}
    allocation["allocationTimestamp"] = "2026-03-01T10:00:00Z"
    status = {"allocation": allocation, "reservedFor": [{"resource": "pods", "name": holder, "uid": holder}]}
    return resource_claim(name, asking(len(devices))) | {"status": status}


def claiming(*claims, templates=()):
    """A pod's `resourceClaims`."""
    named = [{"name": name, "resourceClaimName": name} for name in claims]
    return named + [{"name": name, "resourceClaimTemplateName": name} for name in templates]
