// A job for each choice of an expert.

@group(0) @binding(5) var<storage, read> choices: array<vec2u>;

fn job_of(index: u32) -> Job {
    return expert_job(choices[index].x, index, 1);
}

fn output_row(member: u32) -> u32 {
    return member;
}
