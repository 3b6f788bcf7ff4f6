//! The call for memory in drivers before 510, which nvml-wrapper loads but does not wrap.
#![allow(unsafe_code)]

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};

/// Used, and total.
pub fn memory_bytes(device: &Device) -> Result<(u64, u64), NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
    let mut memory = std::mem::MaybeUninit::zeroed();
    // SAFETY: the handle is this library's, and `memory` is three integers, for which zero is a value.
    let memory = unsafe {
        nvml_try(call(device.handle(), memory.as_mut_ptr()))?;
        memory.assume_init()
    };
    Ok((memory.used, memory.total))
}
