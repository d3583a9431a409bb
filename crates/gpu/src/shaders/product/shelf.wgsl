// The bound weights are a shelf of experts: `call.count` slots from `call.first` on. Other experts are left for another
// dispatch.

@group(0) @binding(4) var<storage, read> slots: array<u32>;

fn expert_job(expert: u32, first: u32, count: u32) -> Job {
    let slot = slots[expert] - call.first;
    return Job(slot * SLOT_VECTORS, expert, first, select(0, count, slot < call.count));
}

// Every choice has its own output. `SHARING` of them in a row have the same input.
fn input_row(member: u32) -> u32 {
    return output_row(member) / SHARING;
}
