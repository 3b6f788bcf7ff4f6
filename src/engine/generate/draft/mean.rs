//! A running mean that starts from a guess, and in which old measurements count for less.

#[derive(Clone, Copy, Default)]
pub struct Mean {
    sum: f32,
    weight: f32,
}

impl Mean {
    pub fn add(&mut self, value: f32, weight: f32) {
        (self.sum, self.weight) = (self.sum + value * weight, self.weight + weight);
    }

    pub fn fade(&mut self, to: f32) {
        (self.sum, self.weight) = (self.sum * to, self.weight * to);
    }

    /// Counts a draft's token as right or wrong. The last twenty or so decide.
    pub fn tally(&mut self, is_right: bool) {
        self.fade(0.95);
        self.add(f32::from(is_right), 1.0);
    }

    /// With `guess` as one more measurement, of this `weight`.
    pub fn or(self, guess: f32, weight: f32) -> f32 {
        (self.sum + guess * weight) / (self.weight + weight)
    }
}
