//! What an [`Engine`](crate::Engine) is told, and what it reports.
//!
//! Commands run one at a time, in order, and each ends in exactly one event for which [`Event::is_last`] holds. The exceptions are
//! `Cancel`, which stops all that were sent before it, and `ReadAhead`, `Foresee` and `TimeLayers`, which have no last event.
//!
//! Any type here may gain fields and variants. So make a struct with its `new` or `default` and then set its fields, and give a
//! `match` an arm for the rest. A type that cannot be named from here is sconce's own, and may change.

pub use crate::engine::protocol::{
    Adapter, AdapterSource, Answer, Command, Conversation, Device, Event, KvType, LoadOptions, Message, ModelInfo,
    Picture, Prefill, Prompt, Quantize, Request, Role, RunnerUp, Sampling, Score, Speculate, Stage, StopReason,
};
