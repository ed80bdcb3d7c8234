//! Each tool parses its arguments with the API's parser, and calls the same service method.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext as McpContext,
};
use rmcp_actix_web::transport::on_request_extensions;
use serde::Serialize;
use serde_json::json;

use super::{
    context::ToolRequestContext,
    error_hints::format_error,
    tool_definitions::{self, ToolName},
};
use crate::{
    domain::{Code, Error, IfMatch, Result, ValidatedContent},
    http::{body, headers::parse_idempotency_key},
    input::{self, Fields, Input, Raw, value},
    service::{RequestContext, leases::EndLeaseQuery},
};

pub struct Tools;

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        let server_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(server_info)
            .with_instructions(tool_definitions::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: McpContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tool_definitions::TOOLS.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: McpContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown_tool = |_| ErrorData::invalid_params("Unknown tool. Call tools/list.", None);
        let name = request.name.parse().map_err(unknown_tool)?;
        let tool = on_request_extensions(&context.extensions)
            .and_then(|extensions| extensions.get::<Arc<ToolRequestContext>>())
            .ok_or_else(|| ErrorData::internal_error("The request was not admitted.", None))?;
        let output = run_tool(name, tool).await;
        let is_error = output.is_err();
        let json = output.unwrap_or_else(|error| format_error(&error));
        let mut result = CallToolResult::success(vec![ContentBlock::text(json.clone())]);
        result.structured_content = Some(tool.create_placeholder(json));
        result.is_error = Some(is_error);
        Ok(result.into())
    }
}

async fn run_tool(name: ToolName, tool: &ToolRequestContext) -> Result<String> {
    let service = &tool.service;
    match name {
        ToolName::ListDrafts => {
            to_json(service.list_drafts(&tool.context, parse_arguments(tool).await?).await?)
        }
        ToolName::GetDraft => {
            let WithDraftId(id, ()) = parse_arguments(tool).await?;
            to_json(service.get_draft(&tool.context, &id).await?)
        }
        ToolName::CreateDraft => {
            let (context, request) = parse_write_arguments(tool).await?;
            to_json(service.create_draft(&context, request).await?.value)
        }
        ToolName::AcquireDraft => {
            let (context, WithDraftId(id, request)) = parse_write_arguments(tool).await?;
            to_json(service.acquire_draft(&context, &id, request).await?.value)
        }
        ToolName::ClaimNextDraft => {
            let (context, request) = parse_write_arguments(tool).await?;
            match service.claim_next_draft(&context, request).await? {
                Some(result) => to_json(result.value),
                None => to_json(json!({"draft": null, "detail": "No draft is waiting."})),
            }
        }
        ToolName::SaveRevision => {
            let (context, id, ContentArgument(content)) = parse_fenced_arguments(tool).await?;
            to_json(service.save_revision(&context, &id, content).await?.value)
        }
        ToolName::RenewLease => {
            let (context, id, request) = parse_fenced_arguments(tool).await?;
            to_json(service.renew_lease(&context, &id, request).await?.value)
        }
        ToolName::ReleaseLease => {
            let (context, id, ()) = parse_fenced_arguments(tool).await?;
            service.end_lease(&context, &id, EndLeaseQuery::default()).await?;
            to_json(json!({"released": true}))
        }
        ToolName::SubmitDraft => {
            let (context, id, ()) = parse_fenced_arguments(tool).await?;
            to_json(service.submit_draft(&context, &id).await?.value)
        }
    }
}

fn to_json(value: impl Serialize) -> Result<String> {
    serde_json::to_string(&value).map_err(Error::internal)
}

async fn parse_arguments<T: Input + Send + 'static>(tool: &ToolRequestContext) -> Result<T> {
    let duplicate_error =
        || Code::MalformedRequest.with_detail("Give `params` and `arguments` only once.");
    body::parse(tool.arguments.clone().ok_or_else(duplicate_error)?, input::from_json).await
}

/// The arguments replace the API's headers, which an MCP client would repeat with every call.
async fn parse_write_arguments<T: Input + Send + 'static>(
    tool: &ToolRequestContext,
) -> Result<(RequestContext, T)> {
    let WithIdempotencyKey(idempotency_key, request) = parse_arguments(tool).await?;
    Ok((RequestContext { idempotency_key, ..tool.context.clone() }, request))
}

async fn parse_fenced_arguments<T: Input + Send + 'static>(
    tool: &ToolRequestContext,
) -> Result<(RequestContext, String, T)> {
    let (context, WithDraftId(id, WithToken { token, if_match, request })) =
        parse_write_arguments(tool).await?;
    Ok((RequestContext { token, if_match, ..context }, id, request))
}

// Each `With` type parses the arguments that it names, and `T` parses the others.
struct WithDraftId<T>(String, T);

struct WithIdempotencyKey<T>(Option<String>, T);

struct WithToken<T> {
    token: Option<String>,
    if_match: IfMatch,
    request: T,
}

struct ContentArgument(ValidatedContent);

impl<T: Input> Input for WithDraftId<T> {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let (id, request) = (fields.read_required("draft_id", value::parse_name), T::read(fields));
        Some(Self(id?, request?))
    }
}

impl<T: Input> Input for WithIdempotencyKey<T> {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let idempotency_key = fields.read_optional("idempotency_key", |raw| {
            parse_idempotency_key(&value::parse_name(raw)?)
                .map_err(|_| "must be ASCII text".to_owned())
        });
        Some(Self(idempotency_key, T::read(fields)?))
    }
}

impl<T: Input> Input for WithToken<T> {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        // A missing token, or a bare number, is passed to the fence, so that it is audited.
        let read_verbatim = |raw: Raw<'_>| {
            Ok(serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()))
        };
        let token = fields.read_optional("token", read_verbatim).filter(|token| !token.is_empty());
        let if_match = fields.read_optional("if_match", value::parse_name);
        let if_match = if_match.as_deref().map_or_default(IfMatch::parse);
        Some(Self { token, if_match, request: T::read(fields)? })
    }
}

impl Input for ContentArgument {
    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        fields.read_required_object("content").map(Self)
    }
}
