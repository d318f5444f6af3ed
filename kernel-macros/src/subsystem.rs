//! Tells the forms of `#[subsystem]` apart.

use proc_macro2::TokenStream;

use crate::args::Macro;
use crate::function::{self, Function};
use crate::impl_block::ImplBlock;
use crate::{constructor, declaration, long_form};

pub(crate) fn expand(args: TokenStream, item: TokenStream) -> TokenStream {
    if let Some(block) = ImplBlock::parse(item.clone()) {
        return constructor::expand_impl(args, &block);
    }
    if let Some(function) = Function::parse(&item) {
        return function::expand(args, &function);
    }
    match declaration::parse_struct(Macro::Subsystem, item) {
        Ok(item) if constructor::injects(&item) => constructor::expand_struct(args, item),
        Ok(item) => long_form::expand(args, item),
        Err(expansion) => expansion,
    }
}
