//! `sconce` with no subcommand. Nothing slow happens here: the first frame is waiting.

use std::path::PathBuf;

use super::failure::{Failure, Outcome};
use super::options::Options;
use super::setup::Setup;
use crate::app::action::Keymap;
use crate::app::{self, Start};
use crate::config::{self, Folders, Loaded, Settings};
use crate::engine::protocol::LoadOptions;
use crate::theme::{Depth, Theme};
use crate::{library, runtime};

#[derive(clap::Args)]
#[command(next_help_heading = "Chat")]
pub struct Args {
    /// Reopen the last chat, with its model, specialists and sampling settings
    #[arg(short, long = "continue")]
    pub continues: bool,
    /// Save no chat and no input history
    #[arg(long)]
    no_save: bool,
}

pub fn start(args: &Args, options: Options) -> Outcome {
    if options.json {
        return Err(Failure::usage("the chat has no JSON form. Use `sconce run --json`."));
    }
    let folders = Folders::from_environment()?;
    let Loaded { settings, mistakes, warnings } = Settings::load(&folders.config_file)?;
    let (theme, theme_problems) = Theme::chosen(&settings, &folders.themes, Depth::of_the_terminal());
    let (keymap, key_problems) = Keymap::new(&settings.keys);
    runtime::guard_files();
    config::prepare(&folders);
    let setup = Setup::new(folders, settings, options)?;
    let (load, given, models) = (setup.load_options(PathBuf::new()), setup.given_tuning()?, setup.per_model());
    let (encoder, rules, detail) = (setup.encoder().to_owned(), setup.rules(), setup.detail());
    let pictures = setup.options.pictures.files.iter().map(|file| file.display().to_string()).collect();
    let Setup { folders, settings, options: Options { loading, answering, .. }, .. } = setup;
    let chat = app::Settings {
        load: LoadOptions { needs_template: !answering.raw, ..load },
        given,
        models,
        servers: folders.servers.iter().map(|server| server.name.clone()).collect(),
        defaults: settings.tuning(),
        presets: settings.presets,
        stop: answering.stop.texts,
        is_raw: answering.raw,
        saves: settings.save_chats && !args.no_save,
        keymap,
        theme,
        theme_name: settings.theme,
        mouse: settings.mouse,
        read_ahead: settings.read_ahead && !loading.no_read_ahead,
        recall: settings.recall,
        kv_disk_bytes: settings.kv_disk_bytes,
        detail,
        thumbnails: settings.thumbnails,
        depth: Depth::of_the_terminal(),
        encoder,
        rules,
        models_folder: folders.models.clone(),
        adapters_folder: folders.adapters.clone(),
        familiar: library::recent_models(&folders),
    };
    let notices = [mistakes, warnings, key_problems, theme_problems].concat();
    let (model, adapters, continues) = (loading.model, loading.adapters.names, args.continues);
    let left = (continues && model.is_none()).then(|| library::Left::recall(&folders)).flatten();
    let start = Start { model, adapters, continues, left, notices, pictures };
    Ok(runtime::run(folders, chat, start)?)
}
