//! Stands in for the library and the engine where several specialists are in play: routing and comparing.

use super::shelf::specialist;
use super::{Chat, answer, choice};
use crate::app::{Effect, Event, Job};
use crate::config::Folders;
use crate::engine::protocol::{self, Command, Reason, Route, Routing, StopReason};
use crate::library::{ColumnChoice, Found, FoundColumns, FoundSpecialists, Scanner};

impl Chat {
    /// Stocked, under `/adapter auto`.
    pub fn routing() -> Self {
        let (mut chat, folders) =
            (Self::stocked(), Folders { state: "no folder".into(), ..Folders::from_environment().unwrap() });
        chat.event(Event::RosterScanned(Scanner::default().roster(&folders, &["sql", "shell"].map(specialist))));
        chat.send("/adapter auto").found(Ok(FoundSpecialists::Local(Vec::new()))).settle();
        chat.event(Event::EncoderFound(Ok(Some(Found::Local("encoder".into()))))).route(&[]);
        chat
    }

    /// Ends the running route with these, and lets the switch succeed.
    pub fn route(&mut self, names: &[&str]) -> &mut Self {
        assert!(matches!(self.job, Some(Job::Routing { .. })), "{:?}", self.job);
        let chosen = names.iter().map(|&name| (name.into(), 1.0 / names.len() as f32)).collect();
        let reason = if names.is_empty() { Reason::NoneClose } else { Reason::Closest };
        let scores = vec![("sql".into(), 0.61), ("shell".into(), 0.12)];
        self.engine(protocol::Event::Routed(Route { reason, chosen, scores })).settle()
    }

    pub fn routings(&self) -> Vec<&Routing> {
        let commands =
            self.effects.iter().filter_map(|one| if let Effect::Engine(command) = one { Some(command) } else { None });
        commands
            .filter_map(|command| if let Command::Route(routing) = command { Some(routing) } else { None })
            .collect()
    }

    /// Types `/compare` with `line`, and finds each column.
    pub fn compare(&mut self, line: &str) -> &mut Self {
        self.send(&format!("/compare {line}")).find_columns()
    }

    pub fn find_columns(&mut self) -> &mut Self {
        let Some(Effect::FindColumns(typed, _)) = self.effects.last().cloned() else { return self };
        let column = |name: &String| ColumnChoice {
            model: None,
            specialists: Vec::from_iter((name != "base").then(|| choice(name, name))),
        };
        let found = FoundColumns::Local(typed.iter().map(column).collect());
        self.event(Event::ColumnsFound(typed, Ok(found)))
    }

    pub fn in_column(&mut self, index: usize, event: protocol::Event) -> &mut Self {
        self.engine(protocol::Event::Column(index, Box::new(event)))
    }

    pub fn column_token(&mut self, index: usize, text: &str) -> &mut Self {
        self.in_column(
            index,
            protocol::Event::Token { id: None, text: text.into(), logprob: Some(0.0), runners_up: Vec::new() },
        )
    }

    pub fn end_columns(&mut self, stop: StopReason) -> &mut Self {
        for index in 0..self.column_count() {
            self.in_column(index, protocol::Event::Done(answer("", stop)));
        }
        self.engine(protocol::Event::Compared)
    }
}
