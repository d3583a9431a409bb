//! Which pages are in use, and by whom.

#[derive(Clone, Copy)]
pub(super) enum User {
    Sequence,
    Cache,
}

/// How many of each [`User`] a page has.
type Users = [u32; 2];

const NOBODY: Users = [0; 2];

pub(super) struct Pages {
    /// Up to the last page in use.
    users: Vec<Users>,
    pub capacity: usize,
    /// Pages that anyone uses, and those of them that a sequence does.
    pub used: usize,
    pub held: usize,
    /// No page below this is free.
    first_free: usize,
}

impl Pages {
    pub fn new(capacity: usize) -> Self {
        Self { users: Vec::with_capacity(capacity.min(1 << 16)), capacity, used: 0, held: 0, first_free: 0 }
    }

    /// One more than the highest page in use, which is what the back end has to keep in memory.
    pub fn extent(&self) -> usize {
        self.users.len()
    }

    pub fn is_held(&self, page: u32) -> bool {
        self.users[page as usize][User::Sequence as usize] > 0
    }

    /// The lowest free page, so that the memory above it can be given back.
    pub fn vacancy(&mut self) -> u32 {
        self.first_free += self.users[self.first_free..].iter().take_while(|&&users| users != NOBODY).count();
        assert!(self.first_free < self.capacity, "room is made before a page is taken");
        self.first_free as u32
    }

    pub fn allocate(&mut self, user: User) -> u32 {
        let page = self.vacancy();
        self.share(page, user);
        page
    }

    pub fn share(&mut self, page: u32, user: User) {
        self.change(page, |users| users[user as usize] += 1);
    }

    pub fn release(&mut self, page: u32, user: User) {
        self.change(page, |users| users[user as usize] -= 1);
    }

    /// Gives the users of `from` to the free page `to`.
    pub fn renumber(&mut self, from: u32, to: u32) {
        let moved = self.users[from as usize];
        self.change(to, |users| *users = moved);
        self.change(from, |users| *users = NOBODY);
    }

    fn change(&mut self, page: u32, change: impl FnOnce(&mut Users)) {
        let page = page as usize;
        self.users.resize(self.users.len().max(page + 1), NOBODY);
        let before = self.users[page];
        change(&mut self.users[page]);
        let after = self.users[page];
        let is_held = |users: Users| usize::from(users[User::Sequence as usize] > 0);
        self.held = self.held + is_held(after) - is_held(before);
        self.used = self.used + usize::from(after != NOBODY) - usize::from(before != NOBODY);
        if after == NOBODY {
            self.first_free = self.first_free.min(page);
            while self.users.pop_if(|users| *users == NOBODY).is_some() {}
        }
    }
}
