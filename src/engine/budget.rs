//! Shares out memory: whether the weights fit, the size of the KV cache, and the context length.

use super::backend::Paging;
use super::kv::{LEAST_STATES, PAGE_TOKENS};
use super::protocol::{KvType, LoadOptions};
use crate::error::{Result, bail};
use crate::os::Memory;
use crate::units::{bytes, count};

/// Checkpoints for some ten turns.
const MOST_STATES: usize = 24;

/// The only kind of cache that the GPU kernels read.
pub const GPU_KV: KvType = KvType::F16;

#[derive(Debug, PartialEq, Eq)]
pub struct Budget {
    pub context: usize,
    pub pages: usize,
    pub paging: Paging,
    /// Recurrent states, if the model has any.
    pub states: usize,
    pub notice: Option<String>,
}

pub fn check_weights_fit(weight_bytes: u64, memory: Memory) -> Result<()> {
    let free = memory.free_bytes();
    if weight_bytes > free {
        let (needed, free) = (bytes(weight_bytes), bytes(free));
        bail!(
            "its weights need {needed} of memory, and {free} is free. Use a smaller quantisation, or free some: \
             close other programs, or unload the current model."
        );
    }
    Ok(())
}

/// The part of a KV cache that is on a GPU.
#[derive(Clone, Copy)]
pub struct VramShare {
    /// Of each page, those that are not the machine's own memory.
    pub page_bytes: usize,
    pub most_pages: usize,
    pub most_states: usize,
}

/// `memory_bytes` is all of the machine's, if that is known.
pub fn settle(
    options: &LoadOptions,
    trained_context: usize,
    [page_bytes, state_bytes]: [usize; 2],
    memory_bytes: Option<u64>,
    vram: Option<VramShare>,
) -> Result<Budget> {
    let pages_of = |bytes: u64, each: usize| bytes.checked_div(each as u64).and_then(|pages| pages.try_into().ok());
    let in_ram = |bytes| pages_of(bytes, page_bytes - vram.map_or(0, |vram| vram.page_bytes)).unwrap_or(usize::MAX);
    let memory = memory_bytes.unwrap_or(16 << 30);
    // States take a quarter of the cache's budget at most, and by default an eighth of its limit.
    let states = pages_of(options.kv_budget_bytes.map_or(memory / 32, |budget| budget.min(memory) / 4), state_bytes);
    let most_states = vram.map_or(MOST_STATES, |vram| vram.most_states.min(MOST_STATES));
    let states = states.map_or(0, |states: usize| states.min(most_states).max(LEAST_STATES));
    let for_states = (states * state_bytes) as u64;
    let wanted = options.context.unwrap_or(trained_context);
    let needed = wanted.div_ceil(PAGE_TOKENS);
    let allowed = match (options.kv_budget_bytes, options.context) {
        (Some(budget), _) => {
            pages_of(budget.saturating_sub(for_states), page_bytes).unwrap_or(usize::MAX).min(in_ram(memory))
        }
        (None, None) => in_ram(memory / 4).min(2 * needed),
        (None, Some(_)) => in_ram(memory / 4).clamp(needed, 2 * needed).min(in_ram(memory)),
    };
    let pages = vram.map_or(allowed, |vram| vram.most_pages.min(allowed));
    if pages == 0 || (pages < needed && options.context.is_some()) {
        let tokens = options.context.unwrap_or(PAGE_TOKENS);
        let size =
            bytes((tokens.div_ceil(PAGE_TOKENS) as u64).saturating_mul(page_bytes as u64).saturating_add(for_states));
        match options.kv_budget_bytes.filter(|&budget| budget < memory) {
            Some(budget) => bail!(
                "A context of {} tokens needs {size} of KV cache, and the budget is {}. Lower --context, or raise kv_budget_mb in the config.",
                count(tokens),
                bytes(budget)
            ),
            None => bail!(
                "A context of {} tokens needs {size} of KV cache, and this machine has {}. Lower --context.",
                count(tokens),
                bytes(memory)
            ),
        }
    }
    let context = wanted.min(pages * PAGE_TOKENS);
    let trained = count(trained_context);
    let notice = match context.cmp(&trained_context) {
        std::cmp::Ordering::Greater => {
            Some(format!("The model was trained for {trained} tokens. Past that, its answers may fall apart."))
        }
        std::cmp::Ordering::Less if options.context.is_none() && pages < allowed => Some(format!(
            "The context is {} of the model's {trained} tokens, which is what fits in VRAM. A larger --context moves \
             layers to the CPU.",
            count(context)
        )),
        std::cmp::Ordering::Less if options.context.is_none() => Some(format!(
            "The context is {} of the model's {trained} tokens, which is what the KV budget holds (kv_budget_mb in the config).",
            count(context)
        )),
        _ => None,
    };
    Ok(Budget {
        context,
        pages,
        paging: if vram.is_some() { Paging { kv: GPU_KV, ..Paging::default() } } else { options.into() },
        states,
        notice,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::options;

    /// For a model trained on 8,192 tokens, with pages of 1 MiB.
    fn settled(context: Option<usize>, budget_mib: Option<u64>, memory_mib: u64) -> Result<(usize, usize, bool)> {
        let options = LoadOptions { context, kv_budget_bytes: budget_mib.map(|mib| mib << 20), ..options("") };
        settle(&options, 8192, [1 << 20, 0], Some(memory_mib << 20), None)
            .map(|b| (b.context, b.pages, b.notice.is_some()))
    }

    #[test]
    fn weights_larger_than_memory_are_refused_with_both_sizes() {
        let memory = Memory { total_bytes: 2 << 30, available_bytes: 2 << 30 };
        assert_eq!(check_weights_fit(1 << 30, memory), Ok(()));
        assert!(
            check_weights_fit(3 << 30, memory)
                .unwrap_err()
                .to_string()
                .contains("3.0 GiB of memory, and 2.0 GiB is free")
        );
    }

    #[test]
    fn the_default_is_two_contexts_within_a_quarter_of_memory() {
        assert_eq!(settled(None, None, 16_000), Ok((8192, 512, false)));
        assert_eq!(settled(None, None, 400), Ok((3200, 100, true)));
        assert_eq!(settled(None, Some(10), 16_000), Ok((320, 10, true)));
    }

    #[test]
    fn recurrent_states_come_out_of_the_same_budget() {
        let settled = |budget_mib: Option<u64>| {
            let options = LoadOptions { kv_budget_bytes: budget_mib.map(|mib| mib << 20), ..options("") };
            settle(&options, 8192, [1 << 20, 50 << 20], Some(16_000 << 20), None).map(|b| (b.pages, b.states))
        };
        assert_eq!([None, Some(1000), Some(300)].map(settled), [Ok((512, 10)), Ok((750, 5)), Ok((100, 4))]);
        assert!(settled(Some(200)).unwrap_err().to_string().contains("201 MiB of KV cache, and the budget is 200 MiB"));
    }

    #[test]
    fn a_context_that_was_asked_for_is_given_or_refused_with_both_sizes() {
        assert_eq!(settled(Some(6400), None, 400), Ok((6400, 200, false)));
        assert_eq!(settled(Some(9000), None, 16_000), Ok((9000, 564, true)));
        let error = |result: Result<_>| result.unwrap_err().to_string();
        assert!(error(settled(Some(6400), Some(10), 400)).contains("200 MiB of KV cache, and the budget is 10 MiB"));
        assert!(error(settled(Some(usize::MAX), None, 400)).contains("this machine has 400 MiB"));
    }
}
