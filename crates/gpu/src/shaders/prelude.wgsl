// What every kernel starts with, after the constants that its block gives it.

struct Call {
    rows: u32,
    // A range whose meaning is the kernel's own.
    first: u32,
    count: u32,
}

var<immediate> call: Call;

// `sum + matrix * vector`, in one fixed order.
fn multiply_add(matrix: mat4x4f, vector: vec4f, sum: vec4f) -> vec4f {
    let half = fma(matrix[1], vector.yyyy, fma(matrix[0], vector.xxxx, sum));
    return fma(matrix[3], vector.wwww, fma(matrix[2], vector.zzzz, half));
}

// `sum + left * right`, likewise.
fn multiply_add_all(left: mat4x4f, right: mat4x4f, sum: mat4x4f) -> mat4x4f {
    return mat4x4f(
        multiply_add(left, right[0], sum[0]),
        multiply_add(left, right[1], sum[1]),
        multiply_add(left, right[2], sum[2]),
        multiply_add(left, right[3], sum[3]),
    );
}

// Adds `column` to each column of `sums`, times that column's factor in `by`.
fn add_outer(sums: mat4x4f, column: vec4f, by: vec4f) -> mat4x4f {
    return mat4x4f(
        fma(column, by.xxxx, sums[0]),
        fma(column, by.yyyy, sums[1]),
        fma(column, by.zzzz, sums[2]),
        fma(column, by.wwww, sums[3]),
    );
}
