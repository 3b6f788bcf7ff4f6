//! Copies text, to the desktop's clipboard where there is one and else by way of the terminal, and pastes pictures.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use base64::Engine;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use tempfile::TempPath;

use super::{Message, Sender, send};
use crate::app::Event;
use crate::config::variable;
use crate::error::{Error, Result, bail};
use crate::printable;

pub enum Request {
    Copy { text: String, what: String },
    Paste,
}

/// On X11 and Wayland the thread has to stay, to hand the text to whoever pastes.
pub fn spawn(sender: Sender) -> std::io::Result<mpsc::Sender<Request>> {
    let (requests, queue) = mpsc::channel();
    super::spawn("clipboard", move || {
        let (mut desktop, mut pasted) = (None, Vec::new());
        for request in queue {
            let is_remote =
                ["SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"].into_iter().any(|name| variable(name).is_some());
            if desktop.is_none() && !is_remote {
                desktop = arboard::Clipboard::new().ok();
            }
            let Request::Copy { text, what } = request else {
                send(&sender, Event::Pasted(paste(desktop.as_mut(), &mut pasted)));
                continue;
            };
            // It may be pasted into a terminal.
            let text = printable::text(&text);
            let news = if desktop.as_mut().is_some_and(|clipboard| clipboard.set_text(&text).is_ok()) {
                format!("Copied {what}.")
            } else if variable("TMUX").is_some() && to_tmux(&text).is_some() {
                format!("Put {what} in tmux's buffer, and offered it to the terminal.")
            } else {
                let encoded = base64::engine::general_purpose::STANDARD.encode(&text);
                let _ = sender.send(Message::Write(format!("\x1b]52;c;{encoded}\x07")));
                format!("Offered {what} to the terminal's clipboard.")
            };
            send(&sender, Event::Copied(news));
        }
    })?;
    Ok(requests)
}

/// What to type. A picture becomes a private file, which is deleted when it leaves `files`.
fn paste(desktop: Option<&mut arboard::Clipboard>, files: &mut Vec<TempPath>) -> Result<String> {
    let Some(desktop) = desktop else { bail!("There is no desktop clipboard here. Attach a picture with @path.") };
    let Ok(picture) = desktop.get_image() else {
        return desktop.get_text().map_err(|_| Error::new("The clipboard has no picture and no text."));
    };
    let failed = |cause: &dyn std::fmt::Display| Error::new(format!("The picture could not be pasted: {cause}."));
    let mut file =
        tempfile::Builder::new().prefix("pasted-").suffix(".png").tempfile().map_err(|cause| failed(&cause))?;
    let (width, height) = (picture.width as u32, picture.height as u32);
    PngEncoder::new(&mut file)
        .write_image(&picture.bytes, width, height, ExtendedColorType::Rgba8)
        .map_err(|cause| failed(&cause))?;
    let typed = format!("\"{}\"", file.path().display());
    files.push(file.into_temp_path());
    Ok(typed)
}

/// By default tmux drops a program's OSC 52, but sends its own for a buffer that is loaded with `-w`.
fn to_tmux(text: &str) -> Option<()> {
    let mut tmux = Command::new("tmux");
    tmux.args(["load-buffer", "-w", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = tmux.spawn().ok()?;
    let written = child.stdin.take()?.write_all(text.as_bytes());
    (child.wait().ok()?.success() && written.is_ok()).then_some(())
}
