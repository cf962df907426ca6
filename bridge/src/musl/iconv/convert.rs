//! Joins a decoder to an encoder, and does what `//TRANSLIT` and `//IGNORE` ask.

#![forbid(unsafe_code)]

use super::catalogue::Code;
use super::step::{Progress, Step, Stop, WIDE};
use super::translit;

/// How many characters are decoded at a time: at most, and at least.
const LARGEST_BATCH: usize = 1024;
const SMALLEST_BATCH: usize = 8;

/// Aligned, because modules read it as `wchar_t`.
#[repr(align(4))]
struct Batch([u8; LARGEST_BATCH * WIDE]);

pub(super) struct Converter {
    decoder: Box<dyn Step>,
    batch: Batch,
    target: Target,
}

struct Target {
    encoder: Box<dyn Step>,
    transliterates: bool,
    ignores: bool,
    /// Something has been left out in this call.
    has_skipped: bool,
}

impl Converter {
    pub(super) fn new(decoder: Box<dyn Step>, encoder: Box<dyn Step>, to: &Code) -> Converter {
        Converter {
            decoder,
            batch: Batch([0; LARGEST_BATCH * WIDE]),
            target: Target {
                encoder,
                transliterates: to.transliterates,
                ignores: to.ignores,
                has_skipped: false,
            },
        }
    }

    pub(super) fn convert(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let mut total = Progress::default();
        self.target.has_skipped = false;
        loop {
            let (input, output) = (&input[total.read..], &mut output[total.written..]);
            // A character takes a byte or more, so a small buffer costs only a small batch.
            let batch =
                &mut self.batch.0[..WIDE * output.len().clamp(SMALLEST_BATCH, LARGEST_BATCH)];
            self.decoder.mark();
            let mut decoded = self.decoder.run(input, batch);
            let encoded = self.target.encode(&batch[..decoded.written], output);
            if encoded.stop != Stop::Done {
                // Decoding only as much as was used shows where in the input that ends.
                self.decoder.rewind();
                decoded = self.decoder.run(input, &mut batch[..encoded.read]);
            }
            self.target.has_skipped |= self.target.ignores && decoded.inexact > 0;
            total.add(Progress {
                read: decoded.read,
                inexact: decoded.inexact + encoded.inexact,
                ..encoded
            });
            total.stop = match (encoded.stop, decoded.stop) {
                (Stop::Done, Stop::Full) if decoded.read + decoded.written > 0 => continue,
                // glibc converts the rest, and then reports what it has left out.
                (Stop::Done, Stop::Done) if self.target.has_skipped => Stop::Illegal,
                (Stop::Done, stop) | (stop, _) => stop,
            };
            return total;
        }
    }

    /// Writes what the steps hold back, and returns to the initial state.
    pub(super) fn finish(&mut self, output: &mut [u8]) -> Progress {
        self.decoder.mark();
        let held = self.decoder.finish(&mut self.batch.0);
        let mut total = self.target.encode(&self.batch.0[..held.written], output);
        if total.stop == Stop::Done {
            total.add(self.target.encoder.finish(&mut output[total.written..]));
        } else {
            self.decoder.rewind();
        }
        Progress { read: 0, ..total }
    }

    pub(super) fn reset(&mut self) {
        self.decoder.reset();
        self.target.encoder.reset();
    }
}

impl Target {
    fn encode(&mut self, wide: &[u8], output: &mut [u8]) -> Progress {
        let mut total = Progress::default();
        // Given nothing, an encoder might still write a byte-order mark.
        while total.read < wide.len() && total.stop == Stop::Done {
            total.add((self.encoder).run(&wide[total.read..], &mut output[total.written..]));
            if let (Stop::Illegal, Some(&character)) =
                (total.stop, wide[total.read..].first_chunk())
            {
                let character = u32::from_ne_bytes(character);
                total.add(self.replace(character, &mut output[total.written..]));
            }
        }
        total
    }

    /// Deals with a character that the encoder has refused.
    fn replace(&mut self, character: u32, output: &mut [u8]) -> Progress {
        let replaced = Progress {
            read: WIDE,
            inexact: 1,
            ..Progress::default()
        };
        let stopped = |stop| Progress {
            stop,
            ..Progress::default()
        };
        let replacements = (self.transliterates).then(|| translit::replacements(character));
        for replacement in replacements.into_iter().flatten() {
            self.encoder.mark();
            let Progress { written, stop, .. } = self.encoder.run(&replacement, output);
            if stop == Stop::Done {
                return Progress {
                    written,
                    ..replaced
                };
            }
            self.encoder.rewind();
            if stop == Stop::Full {
                return stopped(stop);
            }
        }
        self.has_skipped |= self.ignores;
        if self.ignores {
            replaced
        } else {
            stopped(Stop::Illegal)
        }
    }
}
