/** A refusal in the Bot API's own words. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    description: string,
    readonly parameters?: { retry_after?: number; migrate_to_chat_id?: number },
  ) {
    super(description);
  }
}

export const refusals = {
  tooManyRequests: (seconds: number) =>
    new Refusal(429, `Too Many Requests: retry after ${seconds}`, { retry_after: seconds }),
  migrated: (chatId: number) =>
    new Refusal(400, 'Bad Request: group chat was upgraded to a supergroup chat', { migrate_to_chat_id: chatId }),
  badGateway: new Refusal(502, 'Bad Gateway'),
  unauthorized: new Refusal(401, 'Unauthorized'),
  blocked: new Refusal(403, 'Forbidden: bot was blocked by the user'),
  chatNotFound: new Refusal(400, 'Bad Request: chat not found'),
  threadNotFound: new Refusal(400, 'Bad Request: message thread not found'),
  conflict: new Refusal(
    409,
    'Conflict: terminated by other getUpdates request; make sure that only one bot instance is running',
  ),
};
