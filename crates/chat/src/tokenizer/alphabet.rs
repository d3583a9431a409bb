//! GPT-2's alphabet for bytes, in which the 68 unprintable ones are moved, in order, to U+0100 and up.

pub fn byte_of(letter: char) -> u8 {
    (match u32::from(letter) {
        code @ 0x100..=0x120 => code - 0x100,
        code @ 0x121..=0x142 => code - 0x121 + 0x7f,
        0x143 => 0xad,
        code => code,
    }) as u8
}

/// The letter of each byte.
pub fn letters() -> [char; 256] {
    let mut letters = ['\0'; 256];
    // A moved byte's letter comes later, and so replaces its own.
    for letter in '\0'..='\u{143}' {
        letters[usize::from(byte_of(letter))] = letter;
    }
    letters
}
