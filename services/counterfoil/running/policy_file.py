"""The policy file that `up` is started with."""

from pathlib import Path

from counterfoil.errors import SetupError
from counterfoil.folder import Folder
from counterfoil.ledger.keeper import Keeper
from counterfoil_events.commands import ApplyPolicy
from counterfoil_events.policy import parse_policy
from counterfoil_events.refusals import Refusal


class PolicyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._data = path.read_bytes()
            self.policy = parse_policy(self._data)
        except OSError as error:
            raise SetupError(
                f"{path}: {error.strerror}. Write one with `counterfoil init`, or give --config."
            ) from None
        except Refusal as refusal:
            raise SetupError(f"{path}: {refusal.detail}") from None

    async def apply(self, keeper: Keeper, folder: Folder) -> None:
        """The folder remembers the revision that the file last matched, so a stale file undoes no `policy apply`."""
        authority = keeper.state
        changed = self.policy.model_dump() != authority.policy.model_dump()
        if changed and authority.policy_revision not in (0, int(folder.read("policy-revision") or 0)):
            raise SetupError(
                f"{self.path} is not the policy in force, which `policy apply` set at revision "
                f"{authority.policy_revision}. Make the file match it, or start with --keep-policy."
            )
        await keeper.change(ApplyPolicy(toml=self._data.decode()), None)
        folder.write("policy-revision", str(authority.policy_revision))
