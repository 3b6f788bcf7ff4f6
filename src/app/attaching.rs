//! The files that the draft and the queued messages name, which are read off the thread that draws.

use std::collections::HashMap;
use std::path::PathBuf;

use clap::ValueEnum;

use super::{App, Effect, Flash, mention};
use crate::chat::{Attachment, Id};
use crate::engine::protocol::Detail;
use crate::error::{Error, Result};

/// `None` if the path names no file, and so is only a word.
pub type File = Result<Option<Attachment>>;

#[derive(Debug, Default)]
pub struct Attaching {
    /// The draft's revision and the model for which `paths` were found and their tokens counted.
    seen: (u64, Option<PathBuf>),
    paths: Vec<String>,
    /// `None` while it is being read.
    files: HashMap<String, Option<File>>,
}

impl App {
    pub(super) fn follow_mentions(&mut self) {
        let (now, is_a_message) = ((self.draft.revision(), self.model_path.clone()), self.writes_a_message());
        let Attaching { seen, paths, files } = &mut self.attaching;
        if *seen == now {
            return;
        }
        *paths = if is_a_message { mention::paths(self.draft.as_str()) } else { Vec::new() };
        files.retain(|path, _| seen.1 == now.1 && paths.contains(path));
        *seen = now;
        let new: Vec<_> = paths.iter().filter(|path| !files.contains_key(*path)).cloned().collect();
        files.extend(new.iter().map(|path| (path.clone(), None)));
        self.effects.extend((!new.is_empty()).then_some(Effect::ReadFiles(new)));
    }

    pub(super) fn set_detail(&mut self, argument: &str) {
        self.flash = Some(match Detail::from_str(argument.trim(), true) {
            Ok(detail) => {
                (self.settings.detail, self.attaching) = (detail, Attaching::default());
                Flash::News(format!("New pictures are seen in {detail} detail."))
            }
            Err(_) => Flash::Mistake(format!("/detail takes low, medium or full. It is {}.", self.settings.detail)),
        });
    }

    fn writes_a_message(&self) -> bool {
        !self.edits_an_answer() && super::command::being_written(self.draft.as_str()).is_none()
    }

    /// Those of the draft's paths that have been looked at, with what each is.
    pub fn draft_files(&self) -> Vec<(&str, Result<Option<&Attachment>, &Error>)> {
        let edited = self.editing.as_ref().map(|editing| editing.message);
        let looked_at = self.attaching.paths.iter().filter_map(|path| {
            let file = self.attaching.files.get(path)?.as_ref()?.as_ref();
            Some((path.as_str(), file.map(|file| file.as_ref().or_else(|| self.attached_before(edited, path)))))
        });
        looked_at.collect()
    }

    /// What is worth a row above the input: not a word such as `@ada`, nor a path that is still being completed.
    pub fn listed_files(&self) -> Vec<(&str, Result<Option<&Attachment>, &Error>)> {
        let unfinished = mention::before(self.draft.as_str(), self.draft.offset()).map(|mention| mention.path);
        let mut files = self.draft_files();
        files.retain(|(path, file)| {
            let looks_like_one = path.trim_end_matches('.').contains(['/', '.']) && unfinished.as_deref() != Some(path);
            looks_like_one || !matches!(file, Ok(None))
        });
        // What stops the message comes first, and what is only a word last.
        files.sort_by_key(|(_, file)| file.map_or(0, |file| 1 + u8::from(file.is_none())));
        files
    }

    /// An edited message keeps a file that has gone from the disk.
    fn attached_before(&self, message: Option<Id>, path: &str) -> Option<&Attachment> {
        let is_named = |file: &&Attachment| {
            path.strip_prefix(&file.path).is_some_and(|rest| !rest.contains(char::is_alphanumeric))
        };
        self.transcript.chat().get(message?)?.attachments.iter().find(is_named)
    }

    pub(super) fn on_files_read(&mut self, read: Vec<(String, File)>) {
        let paths: Vec<_> = read.iter().map(|(path, _)| path.clone()).collect();
        let waiting = self.queue.iter().position(|next| next.files.is_none() && mention::paths(&next.text) == paths);
        if let Some(index) = waiting {
            let replaces = self.queue[index].replaces;
            let kept = |(path, file): &(String, File)| {
                file.clone().map(|file| file.or_else(|| self.attached_before(replaces, path).cloned())).transpose()
            };
            match read.iter().filter_map(kept).collect::<Result<Vec<_>>>() {
                Ok(mut files) => {
                    let mut seen = Vec::new();
                    files.retain(|file| (!seen.contains(&file.path), seen.push(file.path.clone())).0);
                    for picture in files.iter_mut().flat_map(|file| &mut file.pictures) {
                        picture.detail = Some(self.settings.detail);
                    }
                    self.queue[index].files = Some(files);
                }
                Err(error) => {
                    // Those behind it were meant to follow it.
                    for later in self.queue.split_off(index).into_iter().rev() {
                        self.give_back(&later.text, later.replaces);
                    }
                    self.refuse(&error.to_string());
                }
            }
        }
        for (path, file) in read {
            if let Some(slot) = self.attaching.files.get_mut(&path) {
                *slot = Some(file);
            }
        }
    }
}
