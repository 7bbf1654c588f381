import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Makes a real broker as strict as the managed services are. */
public class ManagedRules {
    /** Refuses the tuning that Confluent Cloud is reported to refuse. */
    public static class Topics implements CreateTopicPolicy {
        public void validate(RequestMetadata request) {
            Map<String, String> config = request.configs();
            if (config.containsKey("min.cleanable.dirty.ratio")) {
                throw new PolicyViolationException("min.cleanable.dirty.ratio cannot be set.");
            }
            if (Long.parseLong(config.getOrDefault("segment.bytes", "104857600")) < 52428800) {
                throw new PolicyViolationException("segment.bytes is too small.");
            }
        }

        public void configure(Map<String, ?> settings) {}

        public void close() {}
    }

    record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    /** Takes any token, but only with Confluent Cloud's two extensions. */
    public static class Confluent implements AuthenticateCallbackHandler {
        boolean accepts(String token) {
            return true;
        }

        Map<String, String> extensions() {
            return Map.of("logicalCluster", "lkc-test", "identityPoolId", "pool-test");
        }

        public void handle(Callback[] callbacks) {
            for (Callback callback : callbacks) {
                if (callback instanceof OAuthBearerValidatorCallback login) {
                    long now = System.currentTimeMillis();
                    if (accepts(login.tokenValue())) {
                        login.token(new Token(login.tokenValue(), Set.of(), now + 900_000, "schedwatch", now));
                    } else {
                        login.error("invalid_token", null, null);
                    }
                } else if (callback instanceof OAuthBearerExtensionsValidatorCallback given) {
                    if (!given.inputExtensions().map().equals(extensions())) {
                        given.error("extensions", "are not those of this cluster");
                    }
                }
            }
        }

        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

        public void close() {}
    }

    /** Takes a request to connect that is signed for one key and region. It does not check the signature. */
    public static class Msk extends Confluent {
        boolean accepts(String token) {
            String url = new String(Base64.getUrlDecoder().decode(token), StandardCharsets.UTF_8);
            return url.contains("Action=kafka-cluster%3AConnect")
                    && url.contains("X-Amz-Signature=")
                    && url.matches(".*X-Amz-Credential=DUMMYKEY%2F\\d+%2Feu-west-1%2Fkafka-cluster%2F.*");
        }

        Map<String, String> extensions() {
            return Map.of();
        }
    }
}
