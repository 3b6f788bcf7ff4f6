//! A picture as its file has it, and its pixels as a viewer would show them.

use std::io::Cursor;
use std::sync::Arc;

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbaImage};

use crate::aside::guarded;
use crate::error::{Error, Result, bail};
use crate::units::count;

const MOST_PIXELS: u64 = 120_000_000;
/// Room for that many in 16-bit RGBA. A decoder's side data, such as a colour profile, is held to it too.
const MOST_BYTES_AT_ONCE: u64 = 1 << 30;
const THUMBNAIL: [u32; 2] = [48, 24];

/// How finely a model looks, if it can take a picture in tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    /// One tile.
    Low,
    /// Half of the model's own size.
    Medium,
    /// As the model was trained.
    #[default]
    Full,
}

impl std::fmt::Display for Detail {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        clap::ValueEnum::to_possible_value(self).map_or(Ok(()), |value| out.write_str(value.get_name()))
    }
}

/// A picture for a message, which is cheap to clone.
#[derive(Clone)]
pub struct Picture {
    /// A PNG, JPEG, WebP or GIF file.
    pub(crate) bytes: Arc<[u8]>,
    /// Width and height, once it is upright.
    pub(crate) size: [u32; 2],
    /// Rows of RGB, at the [`Picture::thumbnail_size`].
    pub(crate) thumbnail: Arc<[u8]>,
    /// It is one of a video's, and is seen in one tile.
    pub(crate) is_frame: bool,
    /// That in which it was first sent, if it keeps that whatever the conversation's is.
    pub(crate) detail: Option<Detail>,
    id: u128,
}

impl PartialEq for Picture {
    fn eq(&self, other: &Self) -> bool {
        (self.id, self.is_frame, self.detail) == (other.id, other.is_frame, other.detail)
    }
}

impl Eq for Picture {}

impl std::fmt::Debug for Picture {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Picture({}x{})", self.size[0], self.size[1])
    }
}

impl Picture {
    /// Whether a file that starts so is of a format that is read.
    pub(crate) fn is_one(start: &[u8]) -> bool {
        use ImageFormat::*;
        matches!(image::guess_format(start), Ok(Png | Jpeg | WebP | Gif))
    }

    /// Decodes it, to be sure that it can be. An error is worded to follow the file's name.
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let pixels = decode(&bytes)?;
        let mut picture = Self::stored(bytes, pixels.dimensions().into(), Vec::new());
        let small = resized(&pixels, picture.thumbnail_size(), FilterType::Box)?;
        picture.thumbnail = small.pixels().flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect();
        Ok(picture)
    }

    /// From the parts of one that was made earlier.
    pub(crate) fn stored(bytes: Vec<u8>, size: [u32; 2], thumbnail: Vec<u8>) -> Self {
        let (id, size) = (xxhash_rust::xxh3::xxh3_128(&bytes), size.map(|side| side.max(1)));
        Self { id, bytes: bytes.into(), size, thumbnail: thumbnail.into(), is_frame: false, detail: None }
    }

    /// A hash of its file.
    pub(crate) fn id(&self) -> u128 {
        self.id
    }

    /// The one that it is seen in, in a conversation that has `asked` for another.
    pub(crate) fn seen_in(&self, asked: Detail) -> Detail {
        if self.is_frame { Detail::Low } else { self.detail.unwrap_or(asked) }
    }

    pub(crate) fn thumbnail_size(&self) -> [u32; 2] {
        self.size_within(THUMBNAIL)
    }

    fn size_within(&self, room: [u32; 2]) -> [u32; 2] {
        let scale = (0..2).map(|side| f64::from(room[side]) / f64::from(self.size[side])).fold(f64::MAX, f64::min);
        self.size.map(|side| ((f64::from(side) * scale).round() as u32).max(1))
    }

    /// As large as fits in so many pixels.
    pub(crate) fn within(&self, room: [u32; 2]) -> Result<RgbaImage> {
        resized(&self.pixels()?, self.size_within(room), FilterType::CatmullRom)
    }

    /// The media type and bytes of a file that has only its pixels, at most `longest` on a side.
    pub(crate) fn written_anew(&self, longest: u32) -> Result<(&'static str, Vec<u8>)> {
        let is_small = self.size.iter().all(|&side| side <= longest);
        let image = DynamicImage::from(if is_small { self.pixels()? } else { self.within([longest; 2])? }).into_rgb8();
        let (mut bytes, is_a_photo) =
            (Vec::new(), image::guess_format(&self.bytes).is_ok_and(|own| own == ImageFormat::Jpeg));
        match is_a_photo {
            true => image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 92)),
            false => image.write_with_encoder(PngEncoder::new(&mut bytes)),
        }
        .map_err(|cause| Error::new(format!("A picture could not be written: {cause}.")))?;
        Ok((if is_a_photo { "image/jpeg" } else { "image/png" }, bytes))
    }

    pub(super) fn pixels(&self) -> Result<RgbaImage> {
        decode(&self.bytes).map_err(|cause| Error::new(format!("A picture {cause}")))
    }
}

/// Upright, in 8 bits, and on white. Of an animation, the first frame.
fn decode(bytes: &[u8]) -> Result<RgbaImage> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::new(format!("is damaged: {}.", cause.to_string().trim().trim_end_matches('.')))
    };
    if !Picture::is_one(bytes) {
        bail!("is not a PNG, JPEG, WebP or GIF picture.");
    }
    if is_a_jpeg_cut_short(bytes) {
        bail!("is damaged: it is cut off.");
    }
    let mut image = guarded(|| {
        let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(|cause| damaged(&cause))?;
        let mut limits = image::Limits::no_limits();
        limits.max_alloc = Some(MOST_BYTES_AT_ONCE);
        reader.limits(limits);
        let mut decoder = reader.into_decoder().map_err(|cause| damaged(&cause))?;
        let (width, height) = decoder.dimensions();
        if !(1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
            let [width, height] = [width, height].map(|side| count(side as usize));
            bail!(
                "is {width} by {height} pixels, where the limit is {} million. Scale it down.",
                MOST_PIXELS / 1_000_000
            );
        }
        let orientation = decoder.orientation().unwrap_or(image::metadata::Orientation::NoTransforms);
        let mut image = DynamicImage::from_decoder(decoder).map_err(|cause| damaged(&cause))?;
        image.apply_orientation(orientation);
        Ok(image.into_rgba8())
    })?;
    for pixel in image.as_chunks_mut::<4>().0.iter_mut().filter(|pixel| pixel[3] < 255) {
        let alpha = u32::from(pixel[3]);
        *pixel = pixel.map(|level| ((u32::from(level) * alpha + 255 * (255 - alpha) + 127) / 255) as u8);
        pixel[3] = 255;
    }
    Ok(image)
}

/// The decoder would fill the rest with grey. A preview in the header has an end marker of its own.
fn is_a_jpeg_cut_short(bytes: &[u8]) -> bool {
    let Some(mut rest) = bytes.strip_prefix(b"\xff\xd8") else { return false };
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|pair| pair == b"\xff\xd9")
}

/// By convolution, as Pillow does it.
pub(super) fn resized(image: &RgbaImage, [width, height]: [u32; 2], filter: FilterType) -> Result<RgbaImage> {
    let failed = |cause: &dyn std::fmt::Display| Error::new(format!("A picture could not be resized: {cause}."));
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).use_alpha(false);
    let step = |from: &RgbaImage, width: u32, height: u32| {
        let from = ImageRef::new(from.width(), from.height(), from, PixelType::U8x4).map_err(|cause| failed(&cause))?;
        let mut to = Image::new(width, height, PixelType::U8x4);
        Resizer::new().resize(&from, &mut to, &options).map_err(|cause| failed(&cause))?;
        RgbaImage::from_raw(width, height, to.into_vec()).ok_or_else(|| failed(&"its size is wrong"))
    };
    // Levels are rounded after each direction, so their order shows. The other one keeps a narrow picture small.
    match u64::from(width) * u64::from(image.height()) <= MOST_PIXELS {
        true => step(&step(image, width, image.height())?, width, height),
        false => step(&step(image, image.width(), height)?, width, height),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::picture;

    #[test]
    fn every_format_comes_out_upright_in_its_colours_and_on_white() {
        let names = "clear.gif clear.png clear.webp cmyk.jpg grey-16.png grey.jpg moving.gif plain.jpg plain.png \
                     plain.webp progressive.jpg turned.jpg turned.png turned.webp";
        for name in names.split(' ') {
            let (pixels, size) = (picture(name).pixels().unwrap(), picture("plain.png").size);
            let top = if name.starts_with("grey") { [[0; 3]; 2] } else { [[255, 0, 0], [0, 0, 255]] };
            assert_eq!(picture(name).size, size, "{name}");
            for ((x, y), wanted) in [(1, 1), (3, 1), (2, 3)].into_iter().zip([top[0], top[1], [255; 3]]) {
                let found = pixels.get_pixel(x * size[0] / 4, y * size[1] / 4).0;
                assert!(found.iter().zip(wanted).all(|(a, b)| a.abs_diff(b) < 12), "{name}: {found:?} {wanted:?}");
            }
        }
    }

    #[test]
    fn a_file_that_is_cut_in_half_is_damaged() {
        for name in ["plain.jpg", "plain.png", "plain.webp", "clear.gif"] {
            let bytes = picture(name).bytes;
            let error = Picture::new(bytes[..bytes.len() / 2].into()).unwrap_err().to_string();
            assert!(error.starts_with("is damaged"), "{name}: {error}");
        }
    }
}
