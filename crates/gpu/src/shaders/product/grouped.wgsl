// The jobs that `routing/group.wgsl` made.

@group(0) @binding(5) var<storage, read> groups: array<u32>;

fn job_of(index: u32) -> Job {
    return expert_job(groups[3 * index], groups[3 * index + 1], groups[3 * index + 2]);
}

fn output_row(member: u32) -> u32 {
    return groups[member];
}
