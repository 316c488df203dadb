import pytest

from rttune.audit.changes import KernelArguments, set_argument
from rttune.tuning import journal
from rttune.tuning.boot.carry_out import carry_out
from rttune.tuning.boot.plan import plan_boot
from rttune.tuning.boot.trial_traces import trial_steps_to_clear
from rttune.tuning.executor import Executor
from rttune.tuning.undo import undo_entry
from tests.support.simulated import SimulatedHost


class Machine:
    """Plans, applies and undoes through the journal on disk. Unless told, it isolates CPU 3."""

    def __init__(self, box):
        self.box, self.host = box, SimulatedHost(box)

    def plan(self, *edits, once=False):
        usual = (set_argument("isolcpus=3"), KernelArguments(remove=("quiet",)))
        return plan_boot(self.host, edits or usual, once)

    def apply(self, *edits, once=False):
        return self.carry_out(self.plan(*edits, once=once))

    def converge(self, edits, once=False):
        return self.carry_out(plan_boot(self.host, edits, once))

    def carry_out(self, plan):
        assert plan.manual is None
        with journal.locked(self.host):
            carry_out(plan, Executor(self.host, "apply", "test", True))
        return plan

    def clear_trial(self):
        Executor(self.host, "confirm", "test", True).perform_all(trial_steps_to_clear(self.host))

    def roll_back(self, last=None):
        """What could not be undone."""
        results = [
            undo_entry(self.host, transaction.id, entry)
            for transaction in journal.read_journal(self.host)[::-1][:last]
            for entry in sorted(
                transaction.entries, key=lambda one: (one.setting.late, -one.number)
            )
            if not entry.undone
        ]
        return [result for result in results if result.left_over]


@pytest.fixture
def machine(box):
    box.mkdir("/etc")
    return Machine(box)
