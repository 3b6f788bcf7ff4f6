//! `sconce run --batch`: requests answered as they arrive, by one warm engine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::answer::Author;
use super::batch_request::Asked;
use super::failure::{Failure, Outcome};
use super::memory::Recalling;
use super::output::{self, Line};
use super::routing::Router;
use super::runner::Runner;
use super::setup::{self, Setup};
use super::{answer, batch_request, interrupt, lines, locate, serving};
use crate::engine::protocol::{Prompt, Request, Served, Speculate};
use crate::error::{Error, InFile};
use crate::{aside, library};

pub fn start(file: &Path, setup: &Setup) -> Outcome {
    let from_stdin = file == Path::new("-");
    if !from_stdin
        && file.metadata().map_err(|cause| format!("cannot read the batch: {cause}.")).in_file(file)?.is_dir()
    {
        return Err(Error::new(format!("{}: a folder, not a file of requests.", file.display())).into());
    }
    let lines = lines::read_aside((!from_stdin).then(|| file.to_owned()), 0)?;
    let (paths, drafters, router, recalling) = Default::default();
    let mut batch = Batch { setup, runner: Runner::start(setup)?, paths, drafters, router, recalling };
    let (named, _) = library::without_auto(&setup.options.loading.adapters.names);
    locate::checked_specialists(&named, setup)?;
    // With no -m, every request may name its own model, and the default one may never be needed.
    if setup
        .options
        .loading
        .model
        .as_ref()
        .is_some_and(|name| Served::of(name).is_none_or(|served| !served.name.is_empty()))
    {
        batch.switch_to(None, &named, None)?;
    }
    for number in 1_u64.. {
        let Some(line) = aside::receive(&lines, interrupt::pressed).map_err(|_| Failure::Interrupted)? else { break };
        let outcome = match line.in_file(file)? {
            Ok(text) if text.is_empty() => continue,
            Ok(text) => batch.answer(&text),
            Err(cause) => Err(Error::new(cause).into()),
        };
        match outcome {
            Err(Failure::Error(error)) => output::json(&Line::Error { text: &format!("line {number}: {error}") })?,
            other => other?,
        }
    }
    Ok(())
}

struct Batch<'a> {
    setup: &'a Setup,
    runner: Runner,
    /// What each model's name has resolved to, since that takes a search. `None` is the command line's model.
    paths: HashMap<Option<String>, PathBuf>,
    /// The same for `speculate`.
    drafters: HashMap<String, PathBuf>,
    router: Router,
    recalling: Recalling,
}

impl Batch<'_> {
    fn answer(&mut self, line: &str) -> Outcome {
        let Asked { model, adapters, given, stop, mut prompt } =
            batch_request::parse(line, self.setup, &self.setup.given_tuning()?)?;
        let (named, is_routed) = library::without_auto(&adapters);
        let (author, path) = self.switch_to(model, &named, is_routed.then_some(&prompt))?;
        let tuning = self.setup.tuning(&given, &author.specialists, &path);
        // Taken out, so that a name whose model no longer drafts is looked up again.
        let mut find = |name: &str| self.drafters.remove(name).map_or_else(|| locate::drafter(name, self.setup), Ok);
        let speculate = tuning.drafts().or_else(|name| find(name).map(Speculate::Model))?;
        if let Prompt::Chat(chat) = &mut prompt
            && self.runner.model()?.host.is_none()
        {
            self.recalling.equip(chat, self.runner.model()?.context, self.setup)?;
        }
        let count = |prompt: &Prompt| if let Prompt::Chat(chat) = prompt { chat.messages.len() } else { 0 };
        let (own, prompt) = (count(&prompt), setup::tuned(prompt, &tuning));
        let shift = count(&prompt) - own;
        let request = Request { stop, ..self.setup.request(&tuning, prompt, speculate.clone()) };
        answer::as_json_after(&mut self.runner, request, &author, shift)?;
        if let (Some(name), Speculate::Model(path)) = (tuning.speculate, speculate) {
            self.drafters.insert(name, path);
        }
        Ok(())
    }

    /// Goes to the engine even when the names are those of the last request: it knows whether the files still are,
    /// and whether the model has lost its VRAM to a load that failed. The prompt that is `routed` adds to `adapters`.
    fn switch_to(
        &mut self,
        name: Option<String>,
        adapters: &[String],
        routed: Option<&Prompt>,
    ) -> Outcome<(Author, PathBuf)> {
        let start = Instant::now();
        let name = name.and_then(|name| serving::model(self.setup.server.as_deref(), Some(&name)));
        let model = name.as_deref().or(self.setup.options.loading.model.as_deref());
        let specialists = locate::specialists(adapters, model, self.setup)?;
        // Taken out, so that a name whose model no longer loads is looked up again.
        let known = self.paths.remove(&name);
        let is_first_default = name.is_none() && known.is_none();
        let path = match (known, &name) {
            (Some(path), _) => path,
            (None, Some(name)) => locate::named(name, self.setup)?,
            (None, None) => locate::chosen(self.setup)?,
        };
        self.runner.load(self.setup.load_options(path.clone()))?;
        if is_first_default {
            library::remember(&self.setup.folders, &path);
        }
        self.paths.insert(name, path.clone());
        let loading = start.elapsed();
        let routed = routed.map(|prompt| self.router.route(prompt, &mut self.runner, self.setup)).transpose()?;
        let author = Author::take_on(specialists, routed, &mut self.runner, true)?;
        Ok((Author { swap: loading + author.swap, ..author }, path))
    }
}
