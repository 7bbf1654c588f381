"""The ResourceQuotas during a play, as pods come and go."""

from collections import Counter

from pipeline.model.dictionaries import grouped
from pipeline.placement.admission import quota_refusal
from pipeline.placement.objects.policies import Quota
from pipeline.placement.objects.quantities import Amounts


class QuotaLedger:
    def __init__(self, quotas: dict[str, Quota]) -> None:
        self._quotas = quotas
        self._keys = grouped((key.partition("/")[0], key) for key in quotas)
        self._change: dict[str, Counter[str]] = {namespace: Counter() for namespace in self._keys}
        # The quotas with scopes that would be exceeded if they counted these pods.
        self.in_doubt: set[str] = set()

    def counts(self, namespace: str) -> bool:
        return namespace in self._keys

    def take(self, namespace: str, needs: Amounts) -> str | None:
        """Returns why a pod with these needs is refused, if it is."""
        for key in self._keys[namespace]:
            for counted, lack in self.lack(key, needs).items():
                if not self._quotas[key].is_scoped:
                    return quota_refusal(key.partition("/")[2], counted, max(needs[counted] - lack, 0), needs[counted])
                self.in_doubt.add(key)
        self._change[namespace].update(needs)
        return None

    def give_back(self, namespace: str, needs: Amounts) -> None:
        self._change[namespace].subtract(needs)

    def lack(self, key: str, needs: Amounts) -> Amounts:
        """By how much these needs would exceed the quota."""
        quota, change = self._quotas[key], self._change[key.partition("/")[0]]
        over = {
            name: quota.used.get(name, 0) + change[name] + needs.get(name, 0) - hard
            for name, hard in quota.hard.items()
        }
        return {name: amount for name, amount in over.items() if amount > 0 and needs.get(name)}

    def of(self, namespace: str) -> dict[str, Quota]:
        return {key: self._quotas[key] for key in self._keys.get(namespace, ()) if not self._quotas[key].is_scoped}
