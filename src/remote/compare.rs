//! A comparison in which servers write some of the columns, each on a thread beside the engine's own.

use super::listing::Offered;
use super::model::Model;
use super::{Switchboard, answer, refuse_served};
use crate::aside::guarded;
use crate::engine::protocol::{Column, Command, Event, Served};
use crate::engine::{Job, Local};
use crate::error::Result;

struct Seat<'a> {
    index: usize,
    column: &'a Column,
    /// `None` is the current one.
    model: Option<Model>,
    specialists: Vec<(Offered, f32)>,
}

impl Switchboard {
    pub(super) fn compare(&self, columns: &[Column], job: &Job, local: Local) -> Result<Option<Event>> {
        let (cancel, current) = (&job.cancel, self.current.as_ref().map(|current| &current.model));
        let stop = &|| cancel.is_set();
        let (mut seats, mut own) = (Vec::new(), Vec::new());
        for (index, column) in columns.iter().enumerate() {
            let served = column.model.as_ref().and_then(|options| Served::of(&options.path));
            let remote = served.map(|served| Model::open(&self.servers, served, stop)).transpose().and_then(|model| {
                let remote = model.as_ref().or(current.filter(|_| column.model.is_none()));
                Ok((remote.map(|remote| remote.fitted(&column.adapters, stop)).transpose()?, model))
            });
            match remote {
                Err(error) if stop() => return Err(error),
                // A server that is down costs only its own column.
                Err(error) => (job.emit)(Event::Column(index, Box::new(Event::Failed(error.to_string())))),
                Ok((Some(specialists), model)) => seats.push(Seat { index, column, model, specialists }),
                Ok((None, _)) => own.push((refuse_served(&column.adapters).map(|()| index)?, column.clone())),
            }
        }
        let (places, own): (Vec<_>, Vec<_>) = own.into_iter().unzip();
        let (is_mixed, emit) = (own.len() < columns.len(), &self.emit);
        std::thread::scope(|scope| {
            for Seat { index, column, model, specialists } in &seats {
                let Some(model) = model.as_ref().or(current) else { continue };
                scope.spawn(move || {
                    let emit = |event| emit(Event::Column(*index, Box::new(event)));
                    emit(Event::Loaded(model.info.clone()));
                    let answer = guarded(|| answer::answer(model, specialists, &column.request, stop, &emit));
                    emit(answer.map_or_else(|error| Event::Failed(error.to_string()), Event::Done));
                });
            }
            let renumbered = |event| match event {
                Event::Column(index, event) => (job.emit)(Event::Column(places[index], event)),
                Event::Cache(_) | Event::Pages(_) if current.is_some() => {}
                event => (job.emit)(event),
            };
            match (!own.is_empty()).then(|| local(Command::Compare(own), &job.through(&renumbered))) {
                Some(Err(error)) if is_mixed => {
                    let failed = || Box::new(Event::Failed(error.to_string()));
                    places.iter().filter(|_| !stop()).for_each(|&index| (job.emit)(Event::Column(index, failed())));
                }
                Some(ending) => return ending,
                None => {}
            }
            Ok(Some(Event::Compared))
        })
    }
}
