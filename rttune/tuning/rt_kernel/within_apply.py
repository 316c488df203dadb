"""The kernel's part in an apply's plan: whether a trial is staged, stays open, or ends."""

from rttune.audit.changes import BootRealtimeKernel
from rttune.audit.rules.kernel.realtime import steps_by_hand
from rttune.errors import RttuneError
from rttune.facts.base import if_known
from rttune.facts.installed_kernels import newest_realtime
from rttune.tuning import trial
from rttune.tuning.boot.trial_traces import (
    end_trial_steps,
    kernel_trial_path,
    one_shot_is_set,
    trial_path,
    trial_steps_to_clear,
)
from rttune.tuning.convergence import judged, kernel_fix
from rttune.tuning.file_settings import ABSENT, File
from rttune.tuning.plan import Plan, with_old_values
from rttune.tuning.rt_kernel import CHECK
from rttune.tuning.rt_kernel.obstacles import KernelObstacle
from rttune.tuning.rt_kernel.planning import KernelPlan, plan_kernel
from rttune.tuning.steps import Step
from rttune.tuning.workload_guard import WorkloadGuard


def with_kernel(plan: Plan, guard: WorkloadGuard | None, may_stage: bool) -> Plan:
    """For a lasting apply. Without a ``guard``, a package is installed beside any workload."""
    facts = plan.audit.case.facts
    tried = trial.read_kernel_trial(facts)
    state = tried.state if tried else None
    if state == "running":
        if plan.mode == "boot-once" and plan.edits_boot_line:
            raise RttuneError(
                "This boot is the trial of a kernel, and --boot-once would start another.",
                "Keep the kernel with 'rttune confirm' first, or apply without --boot-once.",
            )
        return _sparing_the_trial(plan)
    change = kernel_fix(plan.audit) or (_still_wanted(plan) if state == "staged" else None)
    if change is None:
        return _ending_the_trial(plan) if tried else plan
    if tried and state == "staged" and tried.kernel == newest_realtime(facts.host):
        spared = _sparing_the_trial(plan)
        if not spared.edits_boot_line and one_shot_is_set(facts.host):
            return spared._replace(after_reboot=plan.after_reboot | {CHECK})
    try:
        if not may_stage:
            raise KernelObstacle(f"a campaign installs no kernel: {steps_by_hand(facts)}")
        kernel = _planned(plan, change, guard)
    except KernelObstacle as obstacle:
        plan = _ending_the_trial(plan) if tried else plan
        return plan._replace(left_alone={**plan.left_alone, CHECK: str(obstacle)})
    # The default entry's kernel is no news where a trial of another one is planned.
    warnings = [text for text in plan.warnings if not text.endswith("is not PREEMPT_RT.")]
    return plan._replace(
        kernel=kernel, after_reboot=plan.after_reboot | {CHECK}, warnings=[*warnings, *kernel.notes]
    )


def _planned(plan: Plan, change: BootRealtimeKernel, guard: WorkloadGuard | None) -> KernelPlan:
    facts = plan.audit.case.facts
    tried = trial.read_argument_trial(facts)
    if tried and tried.state == "running" and not plan.edits_boot_line:
        raise KernelObstacle("this boot is a trial of kernel arguments. Run 'rttune confirm' first")
    if not change.installed and guard and (task := if_known(guard.any_workload, facts)):
        raise KernelObstacle(
            f"installing a kernel loads the machine for minutes, and {task.name} ({task.tid}) "
            f"runs on {task.allowed.named()}. Stop that workload, or add --force"
        )
    return plan_kernel(facts, change)


def _still_wanted(plan: Plan) -> BootRealtimeKernel | None:
    """An --only for something else leaves a staged trial alone, and never starts one."""
    checks = [check for check in plan.scope.lasting if check.id == CHECK] if plan.scope else []
    change = kernel_fix(judged(plan.audit.case, checks))
    return change if change and change.installed else None


def _sparing_the_trial(plan: Plan) -> Plan:
    """A lasting apply ends a trial entry. The kernel's stays if the line does."""
    host, boot = plan.audit.case.facts.host, plan.boot
    if boot is None or boot.regenerate or host.exists(trial_path()):
        return plan
    only_ends_it = list(boot.steps) == end_trial_steps(host)
    return plan._replace(boot=boot._replace(steps=())) if only_ends_it else plan


def _ending_the_trial(plan: Plan) -> Plan:
    facts = plan.audit.case.facts
    entry = [] if plan.edits_boot_line else trial_steps_to_clear(facts.host)
    steps = with_old_values(facts.host, [*entry, Step(CHECK, File(kernel_trial_path()), ABSENT)])
    return plan._replace(
        steps=[*plan.steps, *steps], taken_back=plan.taken_back | {step.setting for step in steps}
    )
