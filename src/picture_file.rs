//! Reads a picture from a file, or a few frames from a video.

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::engine::protocol::Picture;
use crate::error::{Error, InFile, Result, bail};
use crate::units;

const LIMIT_BYTES: u64 = 64 << 20;
const FRAMES: u32 = 6;
const PICTURES: [&str; 5] = ["png", "jpg", "jpeg", "webp", "gif"];
const VIDEOS: [&str; 8] = ["mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "mpeg"];
/// A playlist under a video's name must not make ffmpeg read anything else.
const ONLY_THE_FILE: [&str; 6] =
    ["-v", "error", "-protocol_whitelist", "file", "-format_whitelist", "mov,matroska,avi,mpeg"];

fn ends_in(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

pub fn is_named_as_one(path: &Path) -> bool {
    ends_in(path, &PICTURES) || ends_in(path, &VIDEOS)
}

/// By its name or its first bytes.
pub fn is_one(path: &Path) -> bool {
    let mut start = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(32).read_to_end(&mut start));
    is_named_as_one(path) || Picture::is_one(&start)
}

pub fn read(path: &Path) -> Result<Vec<Picture>> {
    let metadata = path.metadata().in_file(path)?;
    if !metadata.is_file() {
        return Err("is not a file.").in_file(path);
    }
    if ends_in(path, &VIDEOS) {
        return frames(path).in_file(path);
    }
    if metadata.len() > LIMIT_BYTES {
        let [size, limit] = [metadata.len(), LIMIT_BYTES].map(units::bytes);
        return Err(format!("is {size}, where the limit for a picture is {limit}.")).in_file(path);
    }
    Ok(vec![Picture::new(std::fs::read(path).in_file(path)?).in_file(path)?])
}

/// From the middle of each of some equal parts.
fn frames(path: &Path) -> Result<Vec<Picture>> {
    let mut input = std::ffi::OsString::from("file:");
    input.push(path);
    let run = |program: &str, before: &[&str], after: &[&str]| {
        let mut command = Command::new(program);
        match command.args(ONLY_THE_FILE).args(before).arg("-i").arg(&input).args(after).stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => bail!(
                "is a video that {program} cannot read: {}",
                String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default()
            ),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                bail!("is a video, which needs {program}. Install ffmpeg.")
            }
            Err(cause) => bail!("is a video, and {program} did not start: {cause}."),
        }
    };
    let latest = |entries: &str| {
        let times = run("ffprobe", &[], &["-select_streams", "v:0", "-show_entries", entries, "-of", "csv=p=0"])?;
        let seconds = |line: &str| line.trim_end_matches(',').parse().ok();
        Ok(String::from_utf8_lossy(&times).lines().filter_map(seconds).reduce(f64::max))
    };
    // A browser's recording has no length in its header.
    let length: Result<Option<f64>> =
        latest("format=duration")?.map_or_else(|| latest("packet=pts_time"), |own| Ok(Some(own)));
    let seconds = length?.ok_or_else(|| Error::new("is a video of no known length."))?;
    let mut frames = Vec::new();
    for part in 0..FRAMES {
        let time = format!("{:.3}", seconds * (f64::from(part) + 0.5) / f64::from(FRAMES));
        let scale = "scale='min(1024,iw)':'min(1024,ih)':force_original_aspect_ratio=decrease";
        let png =
            run("ffmpeg", &["-ss", &time], &["-frames:v", "1", "-vf", scale, "-c:v", "png", "-f", "image2pipe", "-"])?;
        if !png.is_empty() {
            let mut frame = Picture::new(png)?;
            frame.is_frame = true;
            frames.push(frame);
        }
    }
    frames.dedup();
    if frames.is_empty() { Err(Error::new("is a video with no frames.")) } else { Ok(frames) }
}
