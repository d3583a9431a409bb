//! Only a namespace can come to contain itself, or carry a value round a loop to be nested ever deeper, and minijinja
//! follows such a value without limit. So whatever is assigned to a namespace is copied, and paid for.

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

use super::{BYTES_PER_FUEL, check_depth};

pub fn copy(state: &State, value: Value) -> Result<Value, Error> {
    copy_at(state, value, 0)
}

fn copy_at(state: &State, value: Value, depth: usize) -> Result<Value, Error> {
    check_depth(depth)?;
    let inner = |item: Value| {
        state.consume_fuel(1 + (item.as_str().map_or(0, str::len) / BYTES_PER_FUEL) as u64)?;
        copy_at(state, item, depth + 1)
    };
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => value.try_iter()?.map(inner).collect(),
        ValueKind::Map => {
            let members = value.try_iter()?.map(|key| Ok((inner(key.clone())?, inner(value.get_item(&key)?)?)));
            Ok(Value::from_pairs(members.collect::<Result<Vec<_>, Error>>()?))
        }
        _ => Ok(value),
    }
}
