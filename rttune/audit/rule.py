"""What a rule is given, and how it is registered under its check's id."""

from collections.abc import Callable
from typing import NamedTuple

from rttune.audit.cpuplan import CpuPlan, plan_for
from rttune.audit.profile import Profile
from rttune.audit.verdicts import Verdict
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.facts.tasks import Task


class Case(NamedTuple):
    facts: Facts
    cpus: CpuPlan
    profile: Profile
    # The IRQs whose move the kernel has refused or put off during this boot.
    refused_irqs: frozenset[int] = frozenset()

    def runs_on(self, task: Task) -> CpuSet:
        return task.allowed & self.cpus.online

    def looked_at_again(self) -> "Case":
        return self.with_facts(Facts(self.facts.host))

    def with_facts(self, facts: Facts) -> "Case":
        """The same reserved CPUs, planned for what these facts have online."""
        if not self.cpus.online:
            return self._replace(facts=facts)
        return self._replace(
            facts=facts, cpus=plan_for(facts, self.cpus.reserved, self.cpus.source, self.profile)
        )


Rule = Callable[[Case], Verdict]
RULES: dict[str, Rule] = {}


def rule(check_id: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES[check_id] = function
        return function

    return register
