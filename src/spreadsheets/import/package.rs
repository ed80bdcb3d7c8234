//! Enforces size limits on an xlsx file before calamine, which has none, loads it.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use quick_xml::events::Event;

use crate::domain::{Code, Error, Result};

pub const UNPACKED_BYTES_MAX: u64 = 64 << 20;
const PARTS_MAX: usize = 2_000;

/// The elements that calamine retains or copies per use, as (name, maximum count, maximum tag
/// bytes). Without these limits, a few bytes of XML could allocate gigabytes.
const ELEMENT_LIMITS: [(&str, usize, usize); 10] = [
    ("si", 1_000_000, 1_000),
    ("xf", 65_536, 1_000),
    ("font", 65_536, 1_000),
    ("fill", 65_536, 1_000),
    ("border", 65_536, 1_000),
    ("numFmt", 65_536, 1_000),
    ("name", 65_536, 300),
    ("definedName", 65_536, 4_000),
    ("sheet", 256, 1_000),
    ("Relationship", 100_000, 16_000),
];

#[derive(Default)]
pub struct Package {
    pub largest_part_bytes: u64,
    pub has_formulas: bool,
    counts: [usize; ELEMENT_LIMITS.len()],
}

impl Package {
    pub fn measure(bytes: &[u8]) -> Result<Self> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(reject_format)?;
        if archive.len() > PARTS_MAX {
            return Err(reject_size(&format!("has over {PARTS_MAX} parts")));
        }
        let mut package = Self::default();
        let mut bytes_left = UNPACKED_BYTES_MAX;
        let build_size_error =
            || reject_size(&format!("unpacks to over {} MiB", UNPACKED_BYTES_MAX >> 20));
        for index in 0..archive.len() {
            let part = archive.by_index(index).map_err(reject_format)?;
            let declared_size = part.size();
            bytes_left = bytes_left.checked_sub(declared_size).ok_or_else(build_size_error)?;
            package.largest_part_bytes = package.largest_part_bytes.max(declared_size);

            let mut part = BufReader::new(part.take(declared_size + 1));
            package.count_elements(&mut part)?;
            io::copy(&mut part, &mut io::sink()).map_err(reject_format)?;
            if part.get_ref().limit() == 0 {
                return Err(reject_format("a part is larger than its declared size"));
            }
        }
        Ok(package)
    }

    /// Stops where the part is not XML, as calamine would.
    fn count_elements(&mut self, part: impl BufRead) -> Result<()> {
        let mut reader = quick_xml::Reader::from_reader(part);
        let mut buffer = Vec::new();
        reader.config_mut().check_end_names = false;
        let mut depth = 0_usize;
        loop {
            buffer.clear();
            let tag = match reader.read_event_into(&mut buffer) {
                Ok(Event::Start(tag)) => {
                    depth += 1;
                    tag
                }
                Ok(Event::Empty(tag)) => tag,
                Ok(Event::End(_)) => {
                    depth = depth.saturating_sub(1);
                    continue;
                }
                Ok(Event::Eof) | Err(_) => return Ok(()),
                Ok(_) => continue,
            };
            if depth > 1_000 {
                return Err(reject_size("nests too deeply"));
            }
            let name = tag.local_name();
            self.has_formulas |= name.as_ref() == "f";
            let index = ELEMENT_LIMITS.iter().position(|(element, ..)| *element == name.as_ref());
            let Some(index) = index else { continue };
            let (name, count_max, bytes_max) = ELEMENT_LIMITS[index];
            self.counts[index] += 1;
            if self.counts[index] > count_max || tag.len() > bytes_max {
                return Err(reject_size(&format!("has too many or too long `{name}` elements")));
            }
        }
    }
}

pub fn reject_size(cause: &str) -> Error {
    Code::TooLarge.with_detail(format!("The workbook {cause}. Copy the order's rows to a new one."))
}

pub fn reject_format(cause: impl std::fmt::Display) -> Error {
    let cause = super::table::truncate_text(&cause.to_string());
    let hint = "save it as xlsx with no password, or as CSV";
    Error::invalid("", format!("is not a readable xlsx workbook ({cause}); {hint}"))
}
