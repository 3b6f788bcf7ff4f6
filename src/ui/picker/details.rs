//! All that is known of the highlighted row, the most useful first.

use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::one_row;
use crate::app::action::{Action, Pick, Verb};
use crate::app::picker::{AUTOMATIC, BASE, Item, View};
use crate::app::{App, figures, text};
use crate::engine::protocol::{AdapterSource, Estimate, Placement, Resident, Served};
use crate::library::{ModelEntry, STARTER, STARTER_BYTES, Specialist};
use crate::theme::Theme;
use crate::ui::chart;
use crate::ui::line::Line;
use crate::units;

const LABEL_COLUMNS: usize = 9;
/// A column of the slider is a step of the scale. A scale beyond its end shows in the figure.
const SLIDER_STEPS: usize = 20;
const SLIDER_END: f32 = 2.0;

struct Details<'a> {
    app: &'a App,
    theme: &'a Theme,
    width: usize,
    rows: Vec<Line<'static>>,
}

pub fn draw(app: &App, view: &View, theme: &Theme, area: Rect, cells: &mut Buffer) {
    let mut details = Details { app, theme, width: area.width.into(), rows: Vec::new() };
    match (app.picker.as_ref().and_then(|picker| picker.message.as_ref()), view.highlighted()) {
        (Some((kind, words)), _) => details.paragraph(words, if kind.is_error() { theme.error } else { theme.text }),
        (_, Some(Item::Model { path, .. })) if let Some(served) = Served::of(path) => details.served(served),
        (_, Some(Item::Model { path, entry })) => details.model(path, entry),
        (_, Some(Item::Starter)) => details.starter(),
        (_, Some(Item::Suggested(suggestion))) => {
            details.title(suggestion.name, suggestion.note);
            details.field("Licence", suggestion.licence.into());
            details.field("From", suggestion.spec.into());
        }
        (_, Some(Item::Repository(_))) => {
            details.paragraph("Its files are listed by size and fit, and download while you chat.", theme.muted)
        }
        (_, Some(Item::Auto)) => details.auto(),
        (_, Some(Item::Base)) => details.base(),
        (_, Some(Item::Specialist(specialist))) => details.specialist(specialist, view.model),
        (_, None) => details.paragraph("Type OWNER/NAME to download it. /model and /adapter take a path.", theme.muted),
    }
    details.rows.iter().zip(area.rows()).for_each(|(row, area)| row.draw(area, cells));
}

impl Details<'_> {
    fn model(&mut self, path: &Path, entry: Option<&ModelEntry>) {
        let resident = self.app.resident.iter().find(|model| model.path == path);
        if let Some(cause) = entry.and_then(ModelEntry::fault) {
            return self.paragraph(&cause.to_string(), self.theme.error);
        }
        let (loaded, estimate) = (self.app.loaded(path), entry.and_then(|entry| self.app.estimate(entry)));
        let outline = entry.and_then(|entry| entry.outline.as_ref().ok());
        if let Some((entry, outline)) = entry.zip(outline) {
            let [parameters, context] = [outline.parameters as usize, outline.trained_context].map(units::count);
            self.title(&outline.name, &format!("{parameters} parameters, context of {context}"));
            // It depends on the device.
            let quantised_to = match (loaded, &estimate) {
                (Some(model), _) => model.quantised_from.as_ref().map(|_| model.format.as_str()),
                (None, Some(Ok(estimate))) => estimate.quantised_to,
                _ => None,
            };
            let on_load = quantised_to.map(|format| format!(", quantised to {format} on load"));
            self.field(
                "Weights",
                format!("{} of {}{}", units::bytes(entry.bytes), outline.format, on_load.unwrap_or_default()),
            );
        }
        match (resident, estimate) {
            (Some(model), _) => {
                loaded.iter().for_each(|model| self.layers(&model.placement));
                self.memory_in_use(model);
            }
            (_, Some(Ok(estimate))) => {
                self.layers(&estimate.placement);
                self.memory_needed(&estimate);
            }
            (_, Some(Err(cause))) => self.paragraph(&cause.to_string(), self.theme.error),
            (None, None) if entry.is_some() => self.field("Memory", "looking for a device…".into()),
            (None, None) => {}
        }
        if let Some(entry) = entry {
            let speed =
                self.app.measured_tok_s(entry).map(|speed| format!("{} when last measured", figures::speed(speed)));
            let expected = self.app.expected_tok_s(entry);
            let expected = expected.map(|speed| format!("~{}, from the memory's bandwidth", figures::speed(speed)));
            self.field("Speed", speed.or(expected).unwrap_or_else(|| "not measured yet".into()));
            let source = if entry.source == "path" { "named by its path" } else { entry.source };
            let also = entry.names.iter().skip(1).map(|(name, source)| format!("; also {name} ({source})"));
            self.field("Source", [source.into()].into_iter().chain(also).collect());
        }
        self.path(path);
    }

    fn served(&mut self, served: Served) {
        let Some(server) = self.app.server_of(served) else { return };
        if let Some(Err(cause)) = &server.listing {
            return self.paragraph(&cause.to_string(), self.theme.error);
        }
        self.title(&served.to_string(), "");
        self.paragraph(&format!("With this model, the conversation is sent to {}.", server.name), self.theme.warning);
        if let Some((listing, model)) = server.model(served.name) {
            self.field("Server", format!("{} at {}", listing.product.name(), listing.url));
            model.context.into_iter().for_each(|tokens| self.field("Context", figures::tokens(tokens)));
        }
    }

    /// Says nothing where there is no GPU to choose.
    fn layers(&mut self, placement: &Placement) {
        let Placement { gpu_layers, layers, .. } = *placement;
        let on = placement.gpu.as_ref().map(|gpu| format!("on {} ({})", gpu.device, figures::gpu_name(&gpu.name)));
        let words = match on {
            Some(on) if placement.is_split() => format!("{gpu_layers} {on}, {} on the CPU", layers - gpu_layers),
            Some(on) => format!("all {layers} {on}"),
            None if self.app.vram_room_bytes().is_some() => format!("all {layers} on the CPU"),
            None => return,
        };
        self.field("Layers", words);
    }

    fn available(&self) -> String {
        format!("{} available", figures::or_unavailable(self.app.shelf.available_bytes.map(units::bytes)))
    }

    fn memory_in_use(&mut self, model: &Resident) {
        let (ram, available) = (units::bytes(model.ram_bytes()), self.available());
        let words = match &model.vram {
            Some(vram) if vram.gpu.shares_ram => {
                format!("{ram} loaded ({} for the GPU), {available}", units::bytes(vram.bytes()))
            }
            Some(vram) => format!("{} in VRAM; {ram} in RAM, {available}", units::bytes(vram.bytes())),
            None => format!("{ram} loaded, {available}"),
        };
        self.field("Memory", words);
    }

    fn memory_needed(&mut self, estimate: &Estimate) {
        let [ram, vram, weights, kv, other] =
            [estimate.ram_bytes(), estimate.vram_bytes, estimate.weight_bytes, estimate.kv_bytes, estimate.other_bytes]
                .map(units::bytes);
        let (context, available) = (figures::tokens(estimate.context), self.available());
        if estimate.placement.gpu.is_some() {
            let room = figures::or_unavailable(self.app.vram_room_bytes().map(units::bytes));
            self.field("Memory", format!("~{vram} VRAM of {room}, ~{ram} RAM of {available}"));
            self.field("", format!("~{weights} weights, ~{kv} KV for {context}, ~{other} other"));
        } else {
            self.field("Memory", format!("~{ram} with a context of {context}, {available}"));
            self.field("", format!("~{weights} weights, ~{kv} KV cache when full, ~{other} other"));
        }
    }

    fn starter(&mut self) {
        self.title(STARTER, "");
        let size = units::bytes(STARTER_BYTES);
        let words =
            format!("A small model to start with, and the base of the bundled specialists: {size} to download, once.");
        self.paragraph(&words, self.theme.muted);
        self.folder("Your own models go in", &self.app.settings.models_folder);
    }

    fn auto(&mut self) {
        self.title("auto", AUTOMATIC);
        let key = self.app.key(Action::On(Verb::Reroute));
        let words = format!(
            "Each message goes to the specialist whose description and examples are closest to it, or to the base model \
             if none is close. {key} overrides a choice."
        );
        self.paragraph(&words, self.theme.muted);
        self.field("Encoder", self.app.settings.encoder.clone());
    }

    fn base(&mut self) {
        self.title("none", BASE);
        let words = "A specialist is a small LoRA adapter that teaches the model one job. Switching keeps the chat.";
        self.paragraph(words, self.theme.muted);
        self.folder("Your own appear here as soon as they are in", &self.app.settings.adapters_folder);
    }

    fn specialist(&mut self, specialist: &Specialist, model: Option<&Path>) {
        self.title(&specialist.name, specialist.description.as_deref().unwrap_or_default());
        match self.app.obstacle(specialist, model) {
            Some(reason) => self.paragraph(&format!("✗ {reason}"), self.theme.error),
            None => {
                self.slider(self.app.scale_of(specialist), self.app.stacked(specialist).is_some());
                specialist.examples.iter().take(1).for_each(|example| self.field("Try", one_row(example)));
            }
        }
        if let Some(outline) = self.app.entry_of(specialist).and_then(|entry| entry.outline.as_ref().ok()) {
            let base = outline.base.as_ref().map(|base| format!(", for {base}")).unwrap_or_default();
            self.field(
                "Weights",
                format!("{} of rank {}, {}{base}", outline.kind, outline.rank, units::bytes(outline.bytes)),
            );
            self.field("Targets", outline.targets.join(" "));
            self.app.strength_of(specialist).into_iter().for_each(|layers| self.strength(layers));
        }
        match &specialist.source {
            AdapterSource::Path(path) => self.path(path),
            AdapterSource::Bundled(_) => self.field("Path", "built into sconce".into()),
        }
        specialist.system.iter().for_each(|system| self.field("System", one_row(system)));
    }

    /// A column for each layer, the first on the left.
    fn strength(&mut self, layers: &[f32]) {
        let Some((layer, &most)) = layers.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)) else { return };
        let (words, shares) = (format!("  most {most:.2} in layer {layer}"), layers.iter().map(|one| one / most));
        let room = self.width.saturating_sub(LABEL_COLUMNS + words.len()).max(self.width / 3);
        let levels = chart::averaged(&shares.collect::<Vec<_>>(), room)
            .map(|share| if share > 0.0 { chart::level(share) } else { '·' })
            .collect::<String>();
        self.rows.push(self.label("Strength").and(levels, self.theme.specialist).and(words, self.theme.muted));
    }

    fn slider(&mut self, scale: f32, is_on: bool) {
        let theme = self.theme;
        let steps = if self.width >= LABEL_COLUMNS + SLIDER_STEPS + 12 { SLIDER_STEPS } else { SLIDER_STEPS / 4 };
        let before = ((scale / SLIDER_END * steps as f32).round() as usize).min(steps);
        let [weaker, stronger] = [Pick::Weaker, Pick::Stronger].map(|pick| self.app.key(Action::Pick(pick)));
        let style = if is_on { theme.specialist } else { theme.text };
        let slider = Line::new(format!("{weaker} "), theme.key)
            .and(format!("{}●", "━".repeat(before)), style)
            .and("─".repeat(steps - before), theme.border)
            .and(format!(" {stronger}  "), theme.key)
            .and(figures::scale(scale), style);
        self.rows.push(self.label("Scale").then(slider));
    }

    fn title(&mut self, name: &str, words: &str) {
        self.rows
            .push(Line::new(name.to_owned(), self.theme.key).and(format!("  {}", one_row(words)), self.theme.text));
    }

    fn label(&self, label: &str) -> Line<'static> {
        Line::new(format!("{label:LABEL_COLUMNS$}"), self.theme.muted)
    }

    fn field(&mut self, label: &str, value: String) {
        self.rows.push(self.label(label).and(value, self.theme.text));
    }

    fn path(&mut self, path: &Path) {
        self.field("Path", text::end(&path.display().to_string(), self.width.saturating_sub(LABEL_COLUMNS)));
    }

    fn folder(&mut self, words: &str, folder: &Path) {
        self.paragraph(&format!("\n{words}"), self.theme.muted);
        self.paragraph(&folder.display().to_string(), self.theme.text);
    }

    fn paragraph(&mut self, words: &str, style: Style) {
        self.rows.extend(text::wrap(words, self.width).into_iter().map(|row| Line::new(row, style)));
    }
}
