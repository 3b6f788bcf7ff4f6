//! Gathers the models that a comparison needs. All are taken out while it runs, so that none can push another out.

use super::{Entry, Models, real};
use crate::aside::guarded;
use crate::engine::generate::compare;
use crate::engine::job::Job;
use crate::engine::protocol::{COLUMNS, Column, Event};
use crate::error::{Result, bail};

impl Models {
    pub fn compare(&mut self, columns: &[Column], job: &Job) -> Result<()> {
        // A server may have the other columns.
        if !(1..=*COLUMNS.end()).contains(&columns.len()) {
            bail!("A comparison has {} to {} columns, not {}.", COLUMNS.start(), COLUMNS.end(), columns.len());
        }
        if columns.iter().any(|column| column.model.is_none()) {
            self.current()?;
        }
        let mut taken: Vec<_> = self.current.take().into_iter().collect();
        let outcome = guarded(|| {
            let seat = |(index, column)| Ok((self.seat(index, column, &mut taken, job)?, column));
            let columns = columns.iter().enumerate().map(seat).collect::<Result<Vec<_>>>()?;
            compare(&mut taken.iter_mut().map(|entry| &mut entry.loaded).collect::<Vec<_>>(), &columns, job)
        });
        let mut taken = taken.into_iter();
        self.current = taken.next();
        self.idle.extend(taken);
        outcome
    }

    /// The index of the column's model among those `taken`.
    fn seat(&mut self, index: usize, column: &Column, taken: &mut Vec<Entry>, job: &Job) -> Result<usize> {
        let Some(options) = &column.model else { return Ok(0) };
        let real_path = real(&options.path);
        if let Some(known) = taken.iter().position(|entry| entry.real_path == real_path) {
            return Ok(known);
        }
        let emit = |event| match event {
            Event::Progress { .. } => (job.emit)(Event::Column(index, Box::new(event))),
            event => (job.emit)(event),
        };
        job.cancel.check()?;
        taken.push(self.take(options.clone(), &job.through(&emit))?);
        Ok(taken.len() - 1)
    }
}
