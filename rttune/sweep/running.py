"""Measuring the points that a sweep lacks. Each is stored before the next begins."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from rttune.audit.applied import read_applied
from rttune.errors import RttuneError
from rttune.facts.machine import boot_id
from rttune.latency import measuring
from rttune.latency.probe_output import CUT_SHORT, Progress, RunObserver
from rttune.latency.run import Run
from rttune.sweep.bus_cycles import BusCounter
from rttune.sweep.fork_load import fork_load
from rttune.sweep.model import Point, Sweep, SweepStep
from rttune.sweep.planning import SweepPlan, machine_state, require_same_machine
from rttune.sweep.store import store_sweep
from rttune.sweep.stress_places import InGuest, OnHost, Stuck
from rttune.sweep.stress_run import StressResult
from rttune.sweep.views.wording import point_line, step_name
from rttune.tuning.subject import Subject

SHARED_CORE = "The load ran on the other thread of the probe's core: there is no core besides."
PROBE_BROKE = "the probe broke off"
GO_ON = "The same command measures this point again and goes on."
RESTARTED = "the machine restarted before it was done"


def _was_cut_short(run: Run) -> str | None:
    return next((caveat for caveat in run.caveats if caveat.startswith(CUT_SHORT)), None)


class Sweeper:
    def __init__(self, subject: Subject, plan: SweepPlan, kernel: Path | None, force: bool) -> None:
        """``kernel`` is that of the throwaway guests: the stressors' and the probe's."""
        self.sweep, self._choice = plan.sweep, plan.probe
        self._subject, self._kernel, self._force = subject, kernel, force
        self._resumed_at = len(self.sweep.points)

    def heading(self) -> str:
        """Which point is being measured."""
        sweep = self.sweep
        name = step_name(sweep, sweep.remaining[0]) if sweep.remaining else ""
        return f"{len(sweep.points) + 1}/{len(sweep.settings.steps)} {name}"

    def run(self, observer: RunObserver) -> Sweep:
        """The sweep as far as it got: a point that is stopped midway is measured again later."""
        settings, boot = self.sweep.settings, boot_id(self._subject.case.facts)
        kernel = self._kernel if settings.place == "guest" else None
        place = InGuest(settings, kernel, observer) if kernel else OnHost(settings)
        # A stressor that brought the machine down would do so at every attempt.
        if self.sweep.begun_in_boot not in (None, boot) and self.sweep.remaining[0].stressor:
            self._add(Point(self.sweep.remaining[0], None, "failed", RESTARTED), observer)
        with closing(place):
            try:
                while self.sweep.remaining and not observer.cancelled():
                    if self.sweep.points:
                        store_sweep(self.sweep._replace(begun_in_boot=boot))
                    point = self._point(self.sweep.remaining[0], place, observer)
                    if not observer.cancelled():
                        self._add(point, observer)
            except Stuck:
                raise
            except RttuneError:
                if not observer.cancelled():
                    with suppress(RttuneError):
                        self._store_at_rest()
                    raise
        if not self.sweep.points:
            raise RttuneError("Stopped before the first point was done, so nothing is stored.")
        self._store_at_rest()
        return self.sweep

    def _store_at_rest(self) -> None:
        self.sweep = self.sweep._replace(begun_in_boot=None)
        if self.sweep.points:
            store_sweep(self.sweep)

    def _add(self, point: Point, observer: RunObserver) -> None:
        self.sweep = self.sweep._replace(points=(*self.sweep.points, point))
        observer.say(point_line(self.sweep))

    def _look_again(self) -> None:
        """Before the load starts: hours may have passed since the sweep began."""
        case = self._subject.case.looked_at_again()
        self._subject = self._subject._replace(case=case, applied=read_applied(case.facts))
        require_same_machine(self.sweep, machine_state(self._subject))
        self._choice.refuse_if_occupied(case, self._force)

    def _point(self, step: SweepStep, place: InGuest | OnHost, observer: RunObserver) -> Point:
        caveats = place.prepare()
        self._look_again()
        if step.stressor is not None:
            return self._under_stressor(step, step.stressor, place, caveats, observer)
        with fork_load(step.loads, self.sweep.settings.load_cpus) as finish:
            point = self._probe(step, caveats, observer, observer.cancelled)
            forks_per_s = finish()
        assert point.run is not None
        if reason := _was_cut_short(point.run):
            raise RttuneError(reason, GO_ON)
        if forks_per_s is None:
            return Point(step, None, "failed", "a load process ended before the probe did")
        return point._replace(ops_per_s=forks_per_s if step.loads else None)

    def _under_stressor(
        self,
        step: SweepStep,
        name: str,
        place: InGuest | OnHost,
        caveats: tuple[str, ...],
        observer: RunObserver,
    ) -> Point:
        point, complaint = Point(step, None), None
        with place.stressing(name) as stress:
            if stress.comes_up(observer.cancelled):
                try:
                    point = self._probe(
                        step, caveats, observer, lambda: stress.ended() or observer.cancelled()
                    )
                    complaint = point.run and _was_cut_short(point.run)
                except RttuneError as error:
                    complaint = error.cause
            held = not stress.ended()
            result = stress.finish(observer.cancelled)
        if complaint or not held:
            point = Point(step, None)
        if complaint and held:
            # Once, the stressor may have broken the probe. Twice in a row, it is something else.
            if self.sweep.points[-1].detail.startswith(PROBE_BROKE):
                raise RttuneError(complaint, GO_ON)
            result = StressResult("failed", f"{PROBE_BROKE} ({complaint.rstrip('.')})")
        place.recover(name, result.outcome)
        return point._replace(
            outcome=result.outcome, detail=result.detail, ops_per_s=result.ops_per_s
        )

    def _probe(
        self,
        step: SweepStep,
        caveats: tuple[str, ...],
        observer: RunObserver,
        stop: Callable[[], bool],
    ) -> Point:
        sweep, settings = self.sweep, self.sweep.settings
        counter = BusCounter(settings.load_cpus)
        done_s = (len(sweep.points) - self._resumed_at) * settings.duration_s
        total_s = done_s + len(sweep.remaining) * settings.duration_s

        def show(progress: Progress) -> None:
            if settings.bus_cycles and progress.worst_us is not None:
                counter.attach()
            elapsed_s = done_s + progress.elapsed_s
            observer.progress(progress._replace(elapsed_s=elapsed_s, duration_s=total_s))

        request = self._choice.request(
            settings.duration_s,
            label=step_name(sweep, step),
            budget_us=settings.budget_us,
            period_us=settings.period_us,
            force=True,  # the guard ran before the load started
            fifo=step.series != "normal",
            on_realtime=step.series == "isolated",
            every_cpu=settings.probe == "link",  # ping picks the one that takes the replies
            accel=settings.accel,
            kernel=str(self._kernel) if self._kernel else None,
            stored=False,
        )
        try:
            run = measuring.measure(self._subject, request, RunObserver(show, observer.say, stop))
        finally:
            bus_cycles = counter.finish()
        if settings.load_cpus & self._subject.case.cpus.siblings:
            caveats = (*caveats, SHARED_CORE)
        load = (step.stressor,) if step.stressor else ("fork-and-copy",) if step.loads else ()
        run = run._replace(
            caveats=(*run.caveats, *caveats),
            representative=run.representative and not caveats,
            setup=run.setup and run.setup._replace(load=load),
        )
        return Point(step, run, bus_cycles=bus_cycles)
