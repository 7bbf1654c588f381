"""What to do when an add-on offers none of its devices. The first entry that matches the name or the reason wins."""

import re

_REMEDIES = {
    r"nvidia\.com/gpu(?:mem|cores)|node unregistered|NodeUnregistered": (
        "get HAMi's device plugin running there. It needs the node label gpu=on, and registers the node's cards in "
        "the annotation hami.io/node-nvidia-register."
    ),
    r"nvidia\.com/": (
        "get NVIDIA's device plugin running there. It must tolerate the node's taints, and the container runtime must "
        "use NVIDIA's toolkit."
    ),
    r"devices\.kubevirt\.io/": (
        "get KubeVirt's virt-handler, which is its device plugin, running there. It offers kvm only if the machine has "
        "/dev/kvm, so turn on nested virtualisation."
    ),
    r"topolvm\.|out of VG free space|no capacity annotation": (
        "get TopoLVM's node pod and lvmd running there, and check that the device class's volume group has free space."
    ),
}


def device_remedy(name: str) -> str:
    """It begins in lower case, to follow a colon."""
    remedies = (remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, name))
    return next(remedies, "get its device plugin running there.")
