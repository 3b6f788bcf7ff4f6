//! Several answers at once. Those on one model share each forward pass.
//!
//! A column that cannot keep its lane, as when the KV cache is full, ends alone after the others. So does the last one
//! left, which can then draft.

use std::time::{Duration, Instant};

use super::answer::Standing;
use super::lanes::Lane;
use super::{Answering, Loaded};
use crate::aside::guarded;
use crate::engine::job::Job;
use crate::engine::protocol::{Column, Event, StopReason};
use crate::error::{Error, Result};

struct Seat<'a> {
    column: &'a Column,
    /// An index into the models.
    model: usize,
    job: &'a Job<'a>,
    /// `None` once it has ended.
    answering: Option<Answering<'a>>,
    lane: Option<Lane>,
    standing: Standing,
    /// In the passes that it had a row of.
    spent: Duration,
}

impl Seat<'_> {
    /// Gives up the lane unless it is still running, and says how the answer ended, if it has.
    fn settle(&mut self, standing: Result<Standing>, model: &mut Loaded) {
        let stop = match standing {
            Ok(running @ Standing::Running { .. }) => return self.standing = running,
            Ok(Standing::Waiting) => None,
            Ok(Standing::Stopped(stop)) => Some(Ok(stop)),
            Err(error) => Some(Err(error)),
        };
        self.lane.take().into_iter().for_each(|lane| model.runner.close_lane(lane));
        if let Some(stop) = stop {
            self.end(stop);
        }
    }

    fn end(&mut self, stop: Result<StopReason>) {
        if let Some(answer) = self.answering.take().map(|answering| answering.finish(stop)) {
            (self.job.emit)(answer.map_or_else(|error: Error| Event::Failed(error.to_string()), Event::Done));
        }
    }
}

/// Each column comes with the index of its model. Only the first model's cache is reported. The active specialists of
/// each are as before when it ends.
pub fn compare(models: &mut [&mut Loaded], columns: &[(usize, &Column)], job: &Job) -> Result<()> {
    let emitter = |(index, &(model, _)): (usize, &(usize, _))| {
        move |event| match event {
            Event::Cache(_) | Event::Pages(_) if model > 0 => {}
            Event::Cache(_) | Event::Pages(_) | Event::Notice(_) => (job.emit)(event),
            event => (job.emit)(Event::Column(index, Box::new(event))),
        }
    };
    let emitters: Vec<_> = columns.iter().enumerate().map(emitter).collect();
    let jobs: Vec<_> = emitters.iter().map(|emit| job.through(emit)).collect();
    let texts: Vec<_> = models.iter().map(|model| model.text.clone()).collect();
    let before: Vec<_> = models.iter().map(|model| model.adapters.save()).collect();
    let mut seats = Vec::new();
    let outcome = guarded(|| {
        // A specialist that does not fit is found out before any column has begun.
        for (&(model, column), job) in columns.iter().zip(&jobs) {
            models[model].adapt(&column.adapters, job)?;
        }
        for (&(model, column), job) in columns.iter().zip(&jobs) {
            (job.emit)(Event::Loaded(models[model].info.clone()));
            let answering = Some(Answering::new(&column.request, &texts[model], job)?);
            let (standing, spent) = (Standing::Waiting, Duration::ZERO);
            seats.push(Seat { column, model, job, answering, lane: None, standing, spent });
        }
        answer(&mut seats, models, job);
        Ok(())
    });
    for seat in &mut seats {
        seat.settle(Ok(Standing::Waiting), models[seat.model]);
    }
    for (model, active) in models.iter_mut().zip(before) {
        model.adapters.restore(active, &mut model.runner)?;
    }
    outcome
}

fn answer(seats: &mut [Seat], models: &mut [&mut Loaded], job: &Job) {
    for seat in seats.iter_mut() {
        let (model, Some(answering)) = (&mut *models[seat.model], &mut seat.answering) else { continue };
        let joined = model.adapt(&seat.column.adapters, seat.job).and_then(|()| answering.join(model, &mut seat.lane));
        seat.settle(joined, model);
    }
    // Models take turns by time, so a slow one does not hold a fast one to its pace.
    while let Some(next) = (0..seats.len()).filter(|&at| seats[at].lane.is_some()).min_by_key(|&at| seats[at].spent)
        && seats.iter().filter(|seat| seat.lane.is_some()).count() > 1
    {
        let model = seats[next].model;
        step(seats, next, models[model], job);
    }
    for seat in seats.iter_mut() {
        seat.settle(Ok(Standing::Waiting), models[seat.model]);
    }
    for seat in seats {
        let (model, Some(answering)) = (&mut *models[seat.model], &mut seat.answering) else { continue };
        let stop = model.adapt(&seat.column.adapters, seat.job).and_then(|()| answering.go_on(model, None));
        seat.end(stop);
    }
}

/// One pass for the seat `next`, and for all that can share it.
fn step(seats: &mut [Seat], next: usize, model: &mut Loaded, job: &Job) {
    let goes_along = |(at, seat): (usize, &Seat)| {
        let lanes = seat.lane.as_ref().zip(seats[next].lane.as_ref()).filter(|_| seat.model == seats[next].model);
        at == next || lanes.is_some_and(|(own, other)| own.shares_a_pass_with(other))
    };
    let (chosen, mut group): (Vec<_>, _) = (seats.iter().enumerate().map(goes_along).collect(), Vec::new());
    for (seat, _) in seats.iter_mut().zip(chosen).filter(|&(_, is_chosen)| is_chosen) {
        match seat.lane.as_mut().is_some_and(|lane| model.runner.widen_lane(lane)) {
            true => group.push(seat),
            false => seat.settle(Ok(Standing::Waiting), model),
        }
    }
    let Some(first) = group.first() else { return };
    let sequence = first.lane.as_ref().map(|lane| &lane.sequence);
    model.runner.report(model.runner.usage(sequence), first.job);

    let started = Instant::now();
    let mut lanes: Vec<_> = group
        .iter_mut()
        .filter_map(|seat| Some((seat.lane.as_mut()?, seat.answering.as_mut()?.start_step())))
        .collect();
    let passed = model.runner.step_lanes(&mut lanes, job);
    for (row, seat) in group.into_iter().enumerate() {
        let (Some(answering), Some(lane)) = (&mut seat.answering, &seat.lane) else { continue };
        let standing = passed.clone().and_then(|()| answering.end_step(&mut model.runner, lane, row, seat.standing));
        seat.spent += started.elapsed();
        seat.settle(standing, model);
    }
}
