#include "netns/proxy/relay/connection.h"

void connection_note(const struct connection *connection, enum verdict verdict, const char *detail) {
    enum subject subject = connection->role == ROLE_PUBLISHED ? SUBJECT_PUBLISHED : SUBJECT_CONNECTION;
    proxy_note(connection->proxy, subject, verdict, &connection->to, detail);
}
