//! Sample data for a hardware merchant. The suppliers, goods and figures are fictional.

/// SKU, description, quantity, unit cost, pack size, on hand, daily sales, reason.
pub type Item =
    (&'static str, &'static str, u32, &'static str, u32, u32, &'static str, &'static str);

/// Supplier, currency, reference, lead time in days, rationale, items.
pub type Supplier = (&'static str, &'static str, &'static str, i64, &'static str, &'static [Item]);

pub const FASTENERS: Supplier = ("Calder Fasteners", "GBP", "fasteners", 7,
  "The weekly top-up. Trade orders for M8 fixings have doubled since the mill conversion began.", &[
    ("BLT-M8-40", "Hex bolt M8 × 40, zinc", 2400, "0.11", 200, 310, "74", "Sales have doubled in three weeks"),
    ("NUT-M8-NY", "Nylon lock nut M8", 2500, "0.04", 500, 820, "71", "Sells with the M8 bolt"),
    ("WSH-M8", "Flat washer M8, stainless", 3000, "0.03", 1000, 1650, "96", "Below the reorder point"),
    ("ANC-10-90", "Through bolt 10 × 90", 300, "0.62", 50, 44, "8", "Runs out this week"),
    ("SCR-5-80", "Wood screw 5 × 80, box of 200", 40, "7.85", 10, 19, "1.4", "Steady seller"),
]);

pub const TOOLS: Supplier = ("Werkzeug Brandt GmbH", "EUR", "hand-tools", 12,
  "Reaches the free-freight threshold by bringing the chisels forward a week.", &[
    ("PLR-180", "Combination pliers, 180 mm", 36, "11.40", 6, 8, "1.1", "Below the reorder point"),
    ("CHS-SET6", "Bevel-edge chisels, set of 6", 12, "48.90", 4, 7, "0.3", "Brought forward for free freight"),
    ("TRQ-12", "Torque wrench ½″, 40–200 Nm", 8, "64.00", 2, 1, "0.25", "One left"),
]);

pub const SAFETY: Supplier = ("Northgate Safety", "GBP", "safety-wear", 5,
  "Cold weather is forecast, and thermal gloves sold out last January.", &[
    ("GLV-TH-9", "Thermal grip gloves, size 9", 240, "2.35", 12, 31, "9", "Seasonal peak"),
    ("GLS-CLR", "Safety glasses, clear", 120, "1.80", 24, 40, "3.5", "Below the reorder point"),
]);

pub const BLADES: Supplier = ("Mikawa Saw Works", "JPY", "pull-saws", 35,
  "One sea shipment a quarter, so this covers sales until the next.", &[
    ("SAW-RY-240", "Ryoba pull saw, 240 mm", 120, "2150", 20, 52, "1.2", "Covers the quarter"),
    ("BLD-RY-240", "Spare ryoba blade, 240 mm", 200, "980", 50, 66, "1.9", "Covers the quarter"),
]);

pub const ABRASIVES: Supplier = ("Tern Abrasives", "GBP", "abrasives", 6,
  "Routine restock of the two fastest lines.", &[
    ("DSC-115-1", "Cutting disc 115 × 1 mm", 500, "0.42", 100, 140, "16", "Below the reorder point"),
    ("FLP-115-60", "Flap disc 115 mm, grit 60", 200, "1.15", 50, 58, "6", "Below the reorder point"),
]);

pub const ADHESIVES: Supplier = ("Holm Adhesives", "GBP", "adhesives", 8,
  "The supplier's January price list is applied.", &[
    ("EPX-50", "Rapid epoxy, 50 ml", 96, "3.10", 24, 20, "3", "Runs out before delivery"),
    ("PVA-5L", "Wood glue, 5 litres", 16, "14.20", 4, 6, "0.5", "Steady seller"),
]);

pub const PACKAGING: Supplier = ("Aire Packaging", "GBP", "packaging", 3,
  "Parcel volume is forecast from last month's web orders.", &[
    ("BOX-305", "Double-wall box, 305 mm", 400, "0.58", 25, 160, "19", "Forecast from December's parcels"),
    ("TAP-48", "Paper tape, 48 mm", 72, "1.65", 36, 30, "2", "Below the reorder point"),
]);

pub const PAINT: Supplier = ("Fell & Dale Coatings", "GBP", "coatings", 10,
  "Adds the new primer that customers have asked for.", &[
    ("PRM-ZN-1L", "Zinc primer, 1 litre", 24, "9.80", 6, 0, "0.6", "New line"),
    ("ENM-BK-1L", "Black enamel, 1 litre", 36, "8.40", 6, 11, "1", "Below the reorder point"),
]);

pub const CASTORS: Supplier = ("Ruote Bellini S.r.l.", "EUR", "castors", 15,
  "Sized to 45 days of sales.", &[
    ("CST-100-B", "Braked castor, 100 mm", 80, "4.75", 20, 26, "1.8", "45 days of sales"),
]);

pub const CHAIN: Supplier = ("Ridgeway Chain", "GBP", "chain", 9,
  "Sized to 30 days of sales.", &[
    ("CHN-6-GAL", "Galvanised chain, 6 mm, per metre", 150, "1.92", 30, 35, "4.2", "30 days of sales"),
    ("SHK-8", "Bow shackle, 8 mm", 100, "0.88", 50, 22, "2.4", "Sells with the chain"),
]);

pub const ELECTRICAL: Supplier = ("Lumen Trade Electrical", "GBP", "electrical", 4,
  "Merges the shop's restock with a customer's back order.", &[
    ("LMP-LED-30", "LED work lamp, 30 W", 20, "13.50", 10, 5, "0.8", "Shop restock"),
    ("LMP-LED-30", "LED work lamp, 30 W", 10, "13.50", 10, 5, "0.8", "A customer's back order"),
]);

pub const SEALS: Supplier = ("Wharfe Seals", "GBP", "seals", 14,
  "The supplier closes for stocktaking next week.", &[
    ("ORG-KIT-M", "Metric O-ring kit", 30, "6.90", 10, 4, "0.7", "Runs out before delivery"),
]);

pub const LUBRICANTS: Supplier = ("Brough Lubricants", "GBP", "lubricants", 5,
  "Waiting for the supplier's price file.", &[
    ("GRS-LI-400", "Lithium grease, 400 g", 72, "2.95", 12, 18, "2.2", "Below the reorder point"),
]);

pub const WELDING: Supplier = ("Kestrel Welding", "GBP", "welding", 6,
  "The fabrication shop's monthly call-off.", &[
    ("MIG-08-5", "MIG wire 0.8 mm, 5 kg", 24, "15.60", 4, 5, "0.7", "Monthly call-off"),
]);
