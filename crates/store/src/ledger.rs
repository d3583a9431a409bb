use crate::{Error, Region};

/// Counts the memory of every region against the budget. No region grows without asking it first.
pub(crate) struct Ledger {
    budget: usize,
    reserved: usize,
    /// The part of the budget that experts leave alone while the system is short of memory.
    pub withheld: usize,
}

impl Ledger {
    pub fn new(budget: usize) -> Self {
        Self { budget, reserved: 0, withheld: 0 }
    }

    pub fn reserved(&self) -> usize {
        self.reserved
    }

    pub fn can_afford(&self, bytes: usize) -> bool {
        self.reserved + bytes + self.withheld <= self.budget
    }

    pub fn resize(&mut self, region: &mut Region, bytes: usize) -> Result<(), Error> {
        let growth = region.growth(bytes);
        if self.reserved + growth > self.budget {
            return Err(Error::OverBudget(growth));
        }
        let others = self.reserved - region.reserved();
        region.resize(bytes)?;
        self.reserved = others + region.reserved();
        Ok(())
    }
}
