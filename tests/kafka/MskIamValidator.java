import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Lets a broker check MSK's IAM tokens, with no code of sinkd's. The region is eu-west-1, the secret
 * of a key is "secret-of-KEY", and a session token ends in "=" and the second when it expires.
 */
public class MskIamValidator implements AuthenticateCallbackHandler {
    private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    @Override public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}
    @Override public void close() {}

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback validation)) {
                throw new UnsupportedCallbackException(callback);
            }
            try {
                validation.token(check(validation.tokenValue()));
            } catch (GeneralSecurityException | RuntimeException refusal) {
                validation.error(String.valueOf(refusal.getMessage()), null, null);
            }
        }
    }

    private static Token check(String token) throws GeneralSecurityException {
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(token), UTF_8));
        Map<String, String> query = new TreeMap<>();
        for (String pair : url.getRawQuery().split("&")) {
            query.put(pair.split("=")[0], URLDecoder.decode(pair.split("=")[1], UTF_8));
        }
        String signature = query.remove("X-Amz-Signature"), time = query.get("X-Amz-Date");
        require(query.remove("User-Agent") != null, "no_user_agent");
        require("kafka-cluster:Connect".equals(query.get("Action")), "wrong_action");
        String key = query.get("X-Amz-Credential").split("/")[0];
        String scope = time.substring(0, 8) + "/eu-west-1/kafka-cluster/aws4_request";
        require(query.get("X-Amz-Credential").equals(key + "/" + scope), "wrong_region");

        String sorted = query.entrySet().stream()
                .map(entry -> entry.getKey() + "=" + URLEncoder.encode(entry.getValue(), UTF_8))
                .collect(Collectors.joining("&"));
        String request = "GET\n/\n" + sorted + "\nhost:kafka.eu-west-1.amazonaws.com\n\nhost\n" + hash("");
        byte[] secret = ("AWS4secret-of-" + key).getBytes(UTF_8);
        for (String part : scope.split("/")) {
            secret = hmac(secret, part);
        }
        byte[] expected = hmac(secret, String.join("\n", "AWS4-HMAC-SHA256", time, scope, hash(request)));
        require(HexFormat.of().formatHex(expected).equals(signature), "wrong_signature");

        long signed = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX").parse(time, Instant::from).getEpochSecond();
        long expires = signed + Long.parseLong(query.get("X-Amz-Expires"));
        String session = query.get("X-Amz-Security-Token");
        require(session == null || expires <= Long.parseLong(session.split("=")[1]), "outlives_its_credentials");
        require(expires * 1000 > System.currentTimeMillis(), "expired");
        return new Token(token, Set.of(), expires * 1000, "sinkd", signed * 1000);
    }

    private static void require(boolean holds, String problem) throws GeneralSecurityException {
        if (!holds) {
            throw new GeneralSecurityException(problem);
        }
    }

    private static String hash(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }
}
