//! How fast each pair of a head's dimensions turns with position.

use std::f32::consts::TAU;

#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    pub theta: f32,
    pub scaling: Scaling,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scaling {
    /// Every pair slows by this factor; 1 is no scaling.
    Linear(f32),
    /// Pairs that turn fewer than `low` times in the original context slow by `factor`, those that turn more
    /// than `high` times are kept, and those between are blended.
    Llama3 { factor: f32, low: f32, high: f32, original_context: f32 },
    /// Each pair slows by its own factor.
    Each(Vec<f32>),
}

impl Rope {
    /// Radians per position for dimensions `i` and `i + head_dim / 2`.
    pub fn frequencies(&self, head_dim: usize) -> Vec<f32> {
        let scaled = |pair: usize| {
            let plain = self.theta.powf((2 * pair) as f32 / head_dim as f32).recip();
            match self.scaling {
                Scaling::Linear(factor) => plain / factor,
                Scaling::Each(ref factors) => plain / factors.get(pair).unwrap_or(&f32::NAN),
                Scaling::Llama3 { factor, low, high, original_context } => {
                    let turns = original_context * plain / TAU;
                    let kept = if turns >= high { 1.0 } else { ((turns - low) / (high - low)).max(0.0) };
                    plain * (kept + (1.0 - kept) / factor)
                }
            }
        };
        (0..head_dim / 2).map(scaled).collect()
    }
}
