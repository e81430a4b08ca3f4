"""Computes when a schedule's runs are due, and which time each covers. All results are in UTC.

A `Custom` timetable has no runs here: `stored_plans.py` has those.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

from msgspec.structs import replace

from orchestrator.core.scheduling.cron import Cron, NoTick
from orchestrator.core.spec.schedule import (
    Continuous,
    CronIntervals,
    CronTicks,
    Delta,
    DeltaIntervals,
    DeltaTicks,
    Events,
    Interval,
    Once,
    PlannedRun,
    Schedule,
)

# Without catch-up, a run that came due this recently is on time rather than missed.
GRACE = timedelta(minutes=1)
_SHORTEST_FIRST_RUN_WINDOW = timedelta(minutes=5)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def next_run(schedule: Schedule, last: Interval | None, now: datetime) -> PlannedRun | None:
    """Return the run after the scheduled run that covered `last`. It may not be due yet."""
    schedule = replace(schedule, start_date=schedule.start_date and _utc(schedule.start_date))
    last = last and Interval(_utc(last.start), _utc(last.end))
    try:
        interval = _next_interval(schedule, last, _utc(now))
    except (NoTick, OverflowError):
        return None
    if interval is None:
        return None
    by_start = isinstance(schedule.timetable, CronIntervals | DeltaIntervals)
    if schedule.end_date and (interval.start if by_start else interval.end) > schedule.end_date:
        return None
    return PlannedRun(interval.start, interval, interval.end)


def manual_interval(schedule: Schedule, logical_date: datetime) -> Interval:
    """Return the data interval of a run that someone triggers for this date."""
    moment = _utc(logical_date)
    try:
        match schedule.timetable:
            case CronIntervals(expression, timezone):
                return _last_complete(Cron(expression, timezone), moment)
            case DeltaIntervals(period=span) | CronTicks(interval=span) | DeltaTicks(interval=span):
                return Interval(_shift(moment, span, -1), moment)
            case Events(dates, restrict_to_events=True) if dates:
                moment = _utc(dates[max(bisect_right(dates, moment) - 1, 0)])
    except (NoTick, OverflowError):
        pass
    return Interval(moment, moment)


def runs_between(schedule: Schedule, first: datetime, last: datetime) -> Iterator[PlannedRun]:
    """Yield the runs with logical dates from `first` to `last`, whatever the DAG's own dates."""
    timetable = schedule.timetable
    if isinstance(timetable, Continuous):
        return iter(())
    first = _utc(first)
    if isinstance(timetable, CronTicks | DeltaTicks):
        first = _shift(first, timetable.interval)
    runs = runs_after(Schedule(timetable, start_date=first, catchup=True), None, first)
    return takewhile(lambda run: run.logical_date <= last, runs)


def count_due(
    schedule: Schedule,
    last: Interval | None,
    now: datetime,
    most: int,
    taken: Container[datetime] = (),
) -> int:
    """Count the runs that would start without waiting, up to `most`, but for `taken` dates."""
    if isinstance(schedule.timetable, Continuous):
        most = min(most, 1)
    due = takewhile(lambda run: run.run_after <= now, runs_after(schedule, last, now))
    return sum(1 for _ in islice((run for run in due if run.logical_date not in taken), most))


def runs_after(schedule: Schedule, last: Interval | None, now: datetime) -> Iterator[PlannedRun]:
    """Yield every run that follows the one which covered `last`, due or not."""
    while run := next_run(schedule, last, now):
        yield run
        last = run.interval


def _next_interval(schedule: Schedule, last: Interval | None, now: datetime) -> Interval | None:
    first = schedule.start_date
    match schedule.timetable:
        case Once() if last is None:
            return Interval(first or now, first or now)
        case Continuous():
            start = last.end if last else first or now
            return Interval(start, max(start, now))
        case CronIntervals(expression, timezone):
            return _next_cron_interval(Cron(expression, timezone), schedule, last, now)
        case DeltaIntervals(period):
            return _next_delta_interval(period, schedule, last, now)
        case CronTicks() as ticks:
            tick = _next_cron_tick(ticks, schedule, last, now)
            return Interval(_shift(tick, ticks.interval, -1), tick)
        case DeltaTicks(period, interval):
            tick = _next_delta_tick(period, schedule, last, now)
            return Interval(_shift(tick, interval, -1), tick)
        case Events(dates):
            return _next_event(dates, schedule, last, now)
    return None


def _next_cron_interval(
    cron: Cron, schedule: Schedule, last: Interval | None, now: datetime
) -> Interval | None:
    bounds = []
    if schedule.start_date:
        bounds.append(cron.at_or_after(schedule.start_date))
    if last:
        # After a change of schedule `last` may not end on a tick, and no logical date may repeat.
        resumed = cron.at_or_before(last.end)
        bounds.append(resumed if resumed > last.start else cron.after(last.start))
    if not schedule.catchup:
        bounds.append(_last_complete(cron, now).start)
    return Interval(max(bounds), cron.after(max(bounds))) if bounds else None


def _last_complete(cron: Cron, moment: datetime) -> Interval:
    end = cron.at_or_before(moment)
    return Interval(cron.before(end), end)


def _next_delta_interval(
    period: Delta, schedule: Schedule, last: Interval | None, now: datetime
) -> Interval | None:
    bounds = [schedule.start_date] if schedule.start_date else []
    if last:
        bounds.append(last.end if last.end > last.start else _shift(last.end, period))
    if not schedule.catchup:
        bounds.append(_shift(round_down(now, period, schedule.start_date or now), period, -1))
    return Interval(max(bounds), _shift(max(bounds), period)) if bounds else None


def round_down(moment: datetime, period: Delta, anchor: datetime) -> datetime:
    """Round a time down to the start of a period.

    Months are counted from `anchor`; periods of a fixed length, from 1970.
    """
    if not period.months:
        return moment - (moment - _EPOCH) % timedelta(seconds=period.seconds)
    while (following := _shift(anchor, period)) <= moment:
        anchor = following
    return anchor


def _next_cron_tick(
    ticks: CronTicks, schedule: Schedule, last: Interval | None, now: datetime
) -> datetime:
    candidates = []
    for expression in ticks.expressions:
        with suppress(NoTick):
            cron = Cron(expression, ticks.timezone)
            candidates.append(_next_tick_of(cron, ticks.run_immediately, schedule, last, now))
    if not candidates:
        raise NoTick
    missed = [] if schedule.catchup else [tick for tick in candidates if tick <= now]
    return max(missed, default=min(candidates))


def _next_tick_of(
    cron: Cron, immediately: bool | float, schedule: Schedule, last: Interval | None, now: datetime
) -> datetime:
    bounds = []
    if schedule.start_date:
        bounds.append(cron.at_or_after(schedule.start_date))
    if last:
        bounds.append(cron.after(last.end))
    if not bounds:
        return first_tick(cron, immediately, now)
    if not schedule.catchup and max(bounds) < now:
        bounds.append(cron.at_or_before(now))
    return max(bounds)


def first_tick(cron: Cron, immediately: bool | float, now: datetime) -> datetime:
    """Choose the first tick with no start date: the last, if recent enough, or else the next."""
    past, coming = cron.at_or_before(now), cron.at_or_after(now)
    if immediately is True:
        return past
    if immediately is False:
        window = max((coming - past) / 10, _SHORTEST_FIRST_RUN_WINDOW)
    else:
        window = timedelta(seconds=immediately)
    return past if now - past <= window else coming


def _next_delta_tick(
    period: Delta, schedule: Schedule, last: Interval | None, now: datetime
) -> datetime:
    bounds = [schedule.start_date] if schedule.start_date else []
    if last:
        bounds.append(_shift(last.end, period))
    tick = max(bounds, default=now)
    missed = now >= min(tick + GRACE, _shift(tick, period))
    return now if missed and not schedule.catchup else tick


def _next_event(
    dates: tuple[datetime, ...], schedule: Schedule, last: Interval | None, now: datetime
) -> Interval | None:
    position = max(
        bisect_left(dates, schedule.start_date) if schedule.start_date else 0,
        bisect_right(dates, last.end) if last else 0,
        0 if schedule.catchup else bisect_left(dates, now - GRACE),
    )
    if position == len(dates):
        return None
    return Interval(_utc(dates[position]), _utc(dates[position]))


def _shift(moment: datetime, delta: Delta, sign: int = 1) -> datetime:
    if delta.months:
        from dateutil.relativedelta import relativedelta

        moment += relativedelta(months=sign * delta.months)
    return moment + timedelta(seconds=sign * delta.seconds)


def _utc(moment: datetime) -> datetime:
    """Convert to a plain datetime in UTC, even from one of pendulum's."""
    moment = moment.astimezone(UTC)
    return datetime.combine(moment.date(), moment.time(), UTC)
