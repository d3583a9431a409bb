// Jobs in which `call.rows` rows from `call.first` on all meet the same weights.

fn job_of(index: u32) -> Job {
    return Job(0, index * ROWS, min(ROWS, call.rows - index * ROWS));
}

fn input_row(member: u32) -> u32 {
    return call.first + member;
}

fn output_row(member: u32) -> u32 {
    return member;
}
