//! The results as text and as JSON.

use std::time::Duration;

use rufous_api::measure::{Cost, GpuLimits, Limits, Operator, TokenCost};
use serde_json::{Value, json};

use super::{Phase, gpu};

/// One operator's share of a phase, per token.
struct Row {
    name: &'static str,
    seconds: f64,
    bytes: f64,
    multiply_adds: f64,
    /// The time that the limits allow over the time taken.
    share_of_limit: f64,
}

impl Phase {
    /// The median, slowest and fastest tokens a second.
    fn rates(&self) -> [f64; 3] {
        let mut rates: Vec<_> = self.times.iter().map(|time| self.tokens as f64 / time.as_secs_f64()).collect();
        rates.sort_by(f64::total_cmp);
        [rates[rates.len() / 2], rates[0], rates[rates.len() - 1]]
    }

    fn per_token(&self, total: f64) -> f64 {
        total / (self.tokens * self.times.len()) as f64
    }

    pub fn seconds(&self, total: Duration) -> f64 {
        self.per_token(total.as_secs_f64())
    }

    fn rows(&self, limits: &Limits) -> Vec<Row> {
        let row = |name, cost: Cost, least: Duration| Row {
            name,
            seconds: self.seconds(cost.time),
            bytes: self.per_token(cost.bytes as f64),
            multiply_adds: self.per_token((cost.int8_multiply_adds + cost.f32_multiply_adds) as f64),
            share_of_limit: least.div_duration_f64(cost.time),
        };
        let costs = Operator::ALL.map(|operator| (operator.name(), self.profile[operator]));
        let counted = costs.iter().map(|(_, cost)| cost.time).sum::<Duration>() + self.profile.store.waited;
        let rest = Cost { time: self.times.iter().sum::<Duration>().saturating_sub(counted), ..Cost::default() };
        let costs = costs.into_iter().chain([("sampling and rest", rest)]).filter(|(_, cost)| !cost.time.is_zero());
        costs.map(|(name, cost)| row(name, cost, limits.least_time(&cost))).collect()
    }
}

pub(super) fn json(limits: &Limits, gpu: Option<&GpuLimits>, cost: &TokenCost, phases: &[Phase]) -> Value {
    let mut report = json!({
        "machine": {
            "instruction_set": limits.instruction_set,
            "threads": limits.threads,
            "memory_bytes_per_second": limits.memory_bytes_per_second,
            "int8_macs_per_second": limits.int8_multiply_adds_per_second,
            "f32_macs_per_second": limits.f32_multiply_adds_per_second,
            "disk_bytes_per_second": limits.disk_bytes_per_second,
        },
        "gpu": gpu,
        "model": { "bytes_per_token": cost.weight_bytes, "kv_bytes_per_token": cost.kv_bytes, "macs_per_token": cost.multiply_adds },
    });
    for phase in phases {
        let ([median, slowest, fastest], store) = (phase.rates(), phase.profile.store);
        let operator = |row: &Row| {
            json!({
                "name": row.name, "seconds_per_token": row.seconds, "bytes_per_token": row.bytes,
                "macs_per_token": row.multiply_adds, "share_of_limit": row.share_of_limit,
            })
        };
        let operators: Vec<_> = match &phase.kernels {
            Some(kernels) => kernels.iter().map(gpu::json).collect(),
            None => phase.rows(limits).iter().map(operator).collect(),
        };
        report[phase.name] = json!({
            "tokens": phase.tokens,
            "tokens_per_second": { "median": median, "slowest": slowest, "fastest": fastest },
            "operators": operators,
            "barrier_seconds_per_token": phase.seconds(phase.profile.barriers),
            "disk_wait_seconds_per_token": phase.seconds(store.waited),
            "disk_bytes_per_token": phase.per_token(store.bytes_read as f64),
            "expert_hits": store.hits,
            "expert_misses": store.misses,
        });
    }
    report
}

pub(super) fn text(limits: &Limits, gpu: Option<&GpuLimits>, cost: &TokenCost, phases: &[Phase]) -> String {
    let machine = format!(
        "{} on {} threads: memory {:.1} GB/s, disk {:.2} GB/s, {:.0} G int8 and {:.0} G f32 multiply-adds/s\n\
         A token reads {:.0} MB of weights and {:.1} kB for each token before it, and takes {:.0} M multiply-adds\n",
        limits.instruction_set,
        limits.threads,
        limits.memory_bytes_per_second / 1e9,
        limits.disk_bytes_per_second / 1e9,
        limits.int8_multiply_adds_per_second / 1e9,
        limits.f32_multiply_adds_per_second / 1e9,
        cost.weight_bytes as f64 / 1e6,
        cost.kv_bytes as f64 / 1e3,
        cost.multiply_adds as f64 / 1e6,
    );
    phases
        .iter()
        .fold(gpu.map(gpu::describe).unwrap_or_default() + &machine, |text, phase| text + &table(limits, phase))
}

fn table(limits: &Limits, phase: &Phase) -> String {
    let ([median, slowest, fastest], store) = (phase.rates(), phase.profile.store);
    let (name, tokens, runs) = (phase.name, phase.tokens, phase.times.len());
    let mut table =
        format!("\n{name}, {tokens} tokens: {median:.1} tok/s ({slowest:.1} to {fastest:.1} in {runs} runs)\n");
    if let Some(kernels) = &phase.kernels {
        return table + &gpu::table(phase, kernels);
    }
    table += "  per token               ms        MB     GB/s  G mul-adds/s  of limit\n";
    for Row { name, seconds, bytes, multiply_adds, share_of_limit } in phase.rows(limits) {
        table += &format!("  {name:18}{:8.3}", seconds * 1e3);
        if bytes > 0.0 {
            let [reading, multiplying] = [bytes, multiply_adds].map(|amount| amount / seconds / 1e9);
            table += &format!("{:10.2}{reading:9.1}{multiplying:14.1}{:9.0}%", bytes / 1e6, share_of_limit * 100.0);
        }
        table += "\n";
    }
    let (waited, read) = (phase.seconds(store.waited) * 1e3, phase.per_token(store.bytes_read as f64) / 1e6);
    table += &format!("  {:18}{waited:8.3}{read:10.2}\n", "waiting for disk");
    table + &format!("  Barriers took {:.3} ms of the operators' time.\n", phase.seconds(phase.profile.barriers) * 1e3)
}
