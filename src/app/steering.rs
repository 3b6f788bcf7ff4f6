//! What can be done to a message: answering again, editing, leaving out, copying, and stepping through its branches.

use super::action::Verb;
use super::answering::Again;
use super::modes::Mode;
use super::{App, Effect, Flash};
use crate::chat::{Id, Message};
use crate::engine::protocol::StopReason;

impl App {
    /// The message that `verb` would act on, or why there is none.
    pub fn target(&self, verb: Verb) -> Result<&Message, &'static str> {
        let (transcript, selected) = (&self.transcript, self.selected());
        let latest = |is_apt: &dyn Fn(&Message) -> bool| match selected {
            Some(id) => transcript.chat().get(id).filter(|message| is_apt(message)),
            None => transcript.messages().rfind(|message| is_apt(message)),
        };
        let is_free = (self.job.is_none() || self.is_switching()) && self.pending.again.is_none();
        let is_written = |message: &Message| self.being_written() != Some(message.id);
        let answer = || latest(&|message| message.answer.is_some());
        match verb {
            Verb::Retry => latest(&|_| true).filter(|_| is_free).ok_or("There is no finished answer to retry."),
            Verb::Continue => {
                let last = latest(&|_| true).filter(|message| is_free && is_written(message) && is_cut_off(message));
                last.ok_or("There is no cut-off answer to continue.")
            }
            Verb::Edit if selected.is_some() => latest(&is_written).ok_or("That answer is still being written."),
            Verb::Edit => latest(&|message| message.answer.is_none()).ok_or("There is no message to edit."),
            Verb::LeaveOut => latest(&|_| true).ok_or("There is no message to leave out."),
            Verb::Pin => {
                latest(&|message| selected.is_some() || message.answer.is_none()).ok_or("There is no message to pin.")
            }
            Verb::EarlierBranch | Verb::LaterBranch => latest(&|message| transcript.branches(message).1 > 1)
                .ok_or("There is only one branch here. A retry or an edit makes another."),
            Verb::Copy if selected.is_some() => latest(&|_| true).ok_or("There is no message to copy."),
            Verb::Copy => answer().filter(|answer| !answer.text.is_empty()).ok_or("There is no answer to copy."),
            Verb::CopyCode => if selected.is_some() { latest(&|_| true) } else { answer() }
                .filter(|message| {
                    transcript.entry(message.id).is_some_and(|entry| !entry.body.code_blocks().is_empty())
                })
                .ok_or("That message has no code block."),
            Verb::Fold => {
                latest(&|message| message.parts().reasoning.is_some()).ok_or("There is no reasoning to show.")
            }
            Verb::Odds => latest(&|message| message.answer.as_ref().is_some_and(|answer| !answer.tokens.is_empty()))
                .ok_or("That message has no probabilities."),
            Verb::Changes => answer()
                .filter(|answer| is_written(answer) && !answer.text.is_empty())
                .ok_or("There is no finished answer to look at."),
            Verb::Reroute => answer()
                .filter(|message| {
                    self.is_routing() && message.answer.as_ref().is_some_and(|answer| answer.author.route.is_some())
                })
                .ok_or("There is no choice to override. /adapter auto makes one for each message."),
        }
    }

    pub(super) fn act_on_message(&mut self, verb: Verb, argument: &str) {
        let target = self.target(verb).map(|message| (message.id, message.parent, message.answer.is_some()));
        match (verb, target) {
            (Verb::Odds, _) if self.selected().is_none() => self.toggle_odds(target.ok().map(|(id, ..)| id)),
            (Verb::Fold, _) if self.selected().is_none() => {
                let state = if self.transcript.toggle_all_reasoning() { "shown" } else { "folded" };
                self.flash = Some(Flash::News(format!("Reasoning is {state}.")));
            }
            (_, Err(reason)) => self.flash = Some(Flash::Mistake(reason.into())),
            (Verb::Retry, Ok((id, parent, is_answer))) => {
                self.answer_again(Again::After(if is_answer { parent } else { Some(id) }));
            }
            (Verb::Continue, Ok((id, ..))) => self.answer_again(Again::Continuing(id)),
            (Verb::Edit, Ok((id, ..))) => self.start_editing(id),
            (Verb::LeaveOut, Ok((id, ..))) => {
                self.transcript.change(|chat| chat.leave_out(id, chat.get(id).is_some_and(|one| !one.is_left_out)));
            }
            (Verb::Pin, Ok((id, ..))) => self.toggle_pin(id),
            (Verb::EarlierBranch, Ok((id, ..))) => self.step_branch(id, -1),
            (Verb::LaterBranch, Ok((id, ..))) => self.step_branch(id, 1),
            (Verb::Copy, Ok((id, ..))) => self.effects.extend(self.transcript.chat().get(id).map(copy)),
            (Verb::CopyCode, Ok((id, ..))) => match argument.parse::<usize>() {
                Ok(number @ 1..) => self.copy_code(id, Some(number - 1)),
                _ if argument.is_empty() => self.copy_code(id, None),
                _ => self.flash = Some(Flash::Mistake("/code takes the number of a block, from 1.".into())),
            },
            (Verb::Fold, Ok((id, ..))) => self.toggle_reasoning(id),
            (Verb::Odds, Ok((id, ..))) => self.inspect(id, 0),
            (Verb::Changes, Ok((id, ..))) => self.pending.changes = Some(id),
            (Verb::Reroute, Ok((id, ..))) => self.start_overriding(id),
        }
    }

    /// The branches go round.
    pub(super) fn step_branch(&mut self, id: Id, step: isize) {
        let Some(message) = self.transcript.chat().get(id) else { return };
        let (index, count) = self.transcript.branches(message);
        let next = self.transcript.chat().children(message.parent)[(index + count).wrapping_add_signed(step) % count];
        let area = self.layout().transcript;
        self.transcript.hold(area);
        self.transcript.change(|chat| chat.go_to(Some(next)));
        if let Some(Mode::Select(selected)) = &mut self.mode {
            *selected = next;
        }
        self.transcript.reveal(next, area);
    }

    pub(super) fn toggle_reasoning(&mut self, id: Id) {
        let area = self.layout().transcript;
        self.transcript.hold(area);
        self.transcript.entry_mut(id).into_iter().for_each(|entry| entry.is_unfolded ^= true);
        self.transcript.scroll(0, area);
    }

    /// Without a `block`, the one after the last that was copied.
    pub(super) fn copy_code(&mut self, id: Id, block: Option<usize>) {
        let Some(body) = self.transcript.entry(id).map(|entry| &entry.body) else { return };
        let blocks = body.code_blocks();
        let next = self.copied.filter(|&(message, _)| message == id).map_or(0, |(_, last)| last + 1);
        let (index, count) = (block.unwrap_or(if next < blocks.len() { next } else { 0 }), blocks.len());
        let Some(block) = blocks.get(index) else {
            self.flash = Some(Flash::Mistake(format!("There is no code block {}; the last is {count}.", index + 1)));
            return;
        };
        let what = if count == 1 { "the code".into() } else { format!("code block {} of {count}", index + 1) };
        // A command that is pasted with its line end would run at once.
        let text = block.text(body.as_str()).trim_end_matches(['\r', '\n']).into();
        self.effects.push(Effect::Copy { text, what });
        self.copied = Some((id, index));
    }
}

fn copy(message: &Message) -> Effect {
    let (text, what) = match (message.body(), message.parts().reasoning) {
        ("", Some(reasoning)) => (&message.text[reasoning], "the reasoning"),
        (body, _) => (body, if message.answer.is_some() { "the answer" } else { "the message" }),
    };
    Effect::Copy { text: text.into(), what: what.into() }
}

/// An edited answer counts, since writing its start is a way to steer it.
fn is_cut_off(message: &Message) -> bool {
    message.answer.as_ref().is_some_and(|answer| answer.figures.is_none_or(|figures| figures.stop != StopReason::End))
}
