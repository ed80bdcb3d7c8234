//! A line's fields, as the columns of a file.

use crate::domain::{Line, Number};

const MILLION: i64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    Sku,
    Description,
    Quantity,
    UnitCost,
    Unit,
    SupplierSku,
    Barcode,
    PackSize,
    MinQuantity,
    OnHand,
    OnOrder,
    DailySales,
    LeadTimeDays,
    Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Text(&'a str),
    Number(Number),
}

impl Field {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The columns of an export. One for the supplier omits the stock figures and the reason.
    pub fn list_exported(is_internal: bool) -> Vec<Self> {
        use Field::*;
        let internal = [OnHand, OnOrder, DailySales, LeadTimeDays, Reason];
        let fields = <Self as strum::VariantArray>::VARIANTS.iter().copied();
        fields.filter(|field| is_internal || !internal.contains(field)).collect()
    }

    pub fn is_text(self) -> bool {
        self.is_code() || matches!(self, Self::Description | Self::Unit | Self::Reason)
    }

    /// Whether the field is an identifier, which a spreadsheet may coerce to a number.
    pub fn is_code(self) -> bool {
        matches!(self, Self::Sku | Self::SupplierSku | Self::Barcode)
    }

    pub fn get(self, line: &Line) -> Option<Value<'_>> {
        match self {
            Self::Sku => Some(Value::Text(&line.sku)),
            Self::Description => line.description.as_deref().map(Value::Text),
            Self::Quantity => Some(Value::Number(line.quantity)),
            Self::UnitCost => line.unit_cost.map(Value::Number),
            Self::Unit => line.unit.as_deref().map(Value::Text),
            Self::SupplierSku => line.supplier_sku.as_deref().map(Value::Text),
            Self::Barcode => line.barcode.as_deref().map(Value::Text),
            Self::PackSize => line.pack_size.map(Value::Number),
            Self::MinQuantity => line.min_quantity.map(Value::Number),
            Self::OnHand => line.on_hand.map(Value::Number),
            Self::OnOrder => line.on_order.map(Value::Number),
            Self::DailySales => line.daily_sales.map(Value::Number),
            Self::LeadTimeDays => {
                Number::from_millionths(line.lead_time_days? * MILLION).map(Value::Number)
            }
            Self::Reason => line.reason.as_deref().map(Value::Text),
        }
    }

    /// The caller must check a number with [`Self::can_store`].
    pub fn set(self, line: &mut Line, value: Option<Value<'_>>) {
        let (text, number) = match value {
            Some(Value::Text(text)) => (Some(text.to_owned()), None),
            Some(Value::Number(number)) => (None, Some(number)),
            None => (None, None),
        };
        match self {
            Self::Sku => line.sku = text.unwrap_or_default(),
            Self::Description => line.description = text,
            Self::Quantity => line.quantity = number.unwrap_or_default(),
            Self::UnitCost => line.unit_cost = number,
            Self::Unit => line.unit = text,
            Self::SupplierSku => line.supplier_sku = text,
            Self::Barcode => line.barcode = text,
            Self::PackSize => line.pack_size = number,
            Self::MinQuantity => line.min_quantity = number,
            Self::OnHand => line.on_hand = number,
            Self::OnOrder => line.on_order = number,
            Self::DailySales => line.daily_sales = number,
            Self::LeadTimeDays => {
                line.lead_time_days = number.map(|days| days.millionths() / MILLION)
            }
            Self::Reason => line.reason = text,
        }
    }

    /// Whether the field holds this number without rounding it.
    pub fn can_store(self, number: Number) -> bool {
        self != Self::LeadTimeDays || number.millionths() % MILLION == 0
    }
}
