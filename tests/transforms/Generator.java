import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;

/**
 * Makes groups of cases from a seed. They keep clear of the deliberate differences: a field's name
 * fixes its type, numbers are small, and a chain has each class at most once.
 */
class Generator {
  private static final String SCHEMA =
      """
      {"id": "int32", "text": "string", "price": "float64", "on": "boolean", "list": "array",
       "in": {"id": "int32", "text": "string", "in": {"id": "int32"}}}""";

  private final Random random;

  Generator(long seed) {
    random = new Random(seed);
  }

  List<JsonNode> groups() throws Exception {
    List<JsonNode> groups = new ArrayList<>();
    JsonNode schema = Oracle.JSON.readTree(SCHEMA);
    for (int index = 0; index < 6; index++) {
      ObjectNode group = Oracle.JSON.createObjectNode().put("about", "generated " + index);
      if (index % 2 == 1) {
        group.<ObjectNode>set("schema", schema).set("key_schema", schema.get("in"));
      }
      ArrayNode records = group.putArray("records");
      for (int count = 0; count < 3; count++) {
        ObjectNode record = records.addObject().set("value", struct(schema));
        record.set("key", struct(schema.get("in")));
        record.putArray("headers").add(pick("trace", "other"));
        if (count > 0) {
          record.put("timestamp", random.nextLong(2_000_000_000_000L));
        }
      }
      records.addObject().set("key", struct(schema.get("in")));
      ArrayNode chains = group.putArray("chains");
      for (int count = 0; count < 50; count++) {
        chains.add(chain());
      }
      groups.add(group);
    }
    return groups;
  }

  private JsonNode struct(JsonNode schema) throws Exception {
    ObjectNode struct = Oracle.JSON.createObjectNode();
    for (var field : schema.properties()) {
      int luck = random.nextInt(12);
      if (luck == 0) {
        struct.putNull(field.getKey());
      } else if (luck > 1) {
        JsonNode type = field.getValue();
        struct.set(field.getKey(), type.isObject() ? struct(type) : scalar(type.asText()));
      }
    }
    return struct;
  }

  private JsonNode scalar(String type) throws Exception {
    return Oracle.JSON.readTree(
        switch (type) {
          case "int32" -> Integer.toString(random.nextInt(256) - 128);
          case "float64" -> Double.toString((random.nextInt(1000) - 500) / 4.0);
          case "boolean" -> pick("true", "false");
          case "array" -> pick("[]", "[1,null,2]");
          default -> pick("\"12\"", "\"-7\"", "\"2.5\"", "\"\"", "\"é \\\"},[\\\\\"");
        });
  }

  private ArrayNode chain() {
    List<String> classes =
        new ArrayList<>(
            List.of("Cast", "ExtractField", "Filter", "Flatten", "HoistField", "InsertField",
                "MaskField", "ReplaceField", "ValueToKey"));
    Collections.shuffle(classes, random);
    ArrayNode chain = Oracle.JSON.createArrayNode();
    for (String name : classes.subList(0, 1 + random.nextInt(4))) {
      boolean oneForm = name.equals("Filter") || name.equals("ValueToKey");
      String form = oneForm ? "" : pick("$Value", "$Value", "$Key");
      ObjectNode transform = chain.addObject().put("type", name + form);
      configure(name, transform);
      if (name.equals("Filter") || random.nextInt(4) == 0) {
        ObjectNode predicate = transform.put("negate", random.nextBoolean()).putObject("predicate");
        switch (random.nextInt(5)) {
          case 0 -> predicate.put("type", "TopicNameMatches").put("pattern", pick("shop.*", "shop"));
          case 1, 2 -> predicate.put("type", "HasHeaderKey").put("name", "trace");
          default -> predicate.put("type", "RecordIsTombstone");
        }
      }
    }
    return chain;
  }

  private void configure(String name, ObjectNode transform) {
    String[] numeric = {"int8", "int16", "int32", "int64", "float32", "float64", "string"};
    switch (name) {
      case "Cast" -> transform.put("spec", some(
          "id:" + pick(numeric), "text:" + pick(numeric), "price:" + pick(numeric),
          "on:" + pick(numeric), "absent.too:boolean", "absent:string"));
      case "ExtractField" -> transform
          .put("field", pick("in", "in", "in", "id", "in.id", "in.in", "`in.id`", "absent"))
          .put("field.syntax.version", pick("V1", "V2"));
      case "Flatten" -> transform.put("delimiter", pick(".", ".", "_", "\""));
      case "HoistField" -> transform.put("field", pick("in", "outer"));
      case "InsertField" -> transform
          .put(pick("topic.field", "partition.field", "offset.field"), pick("where", "where!"))
          .put("timestamp.field", pick("when", "when?"))
          .put("static.field", pick("note", "note", "note", "text"))
          .put("static.value", "5");
      case "MaskField" -> {
        transform.put("fields", some("id", "text", "price", "on", "list", "absent"));
        if (random.nextBoolean()) {
          transform.put("replacement", pick("7", "7", "x"));
        }
      }
      case "ReplaceField" -> transform
          .put(pick("include", "exclude"), some("id", "text", "in", "list", "in.id", "absent"))
          .put("renames", some("id:ID", "text:ü\\", "in:inner", "absent:other"));
      case "ValueToKey" -> transform
          .put("fields", pick("id", "text,id", "in", "in.id,id", "id,absent"))
          .put("field.syntax.version", pick("V1", "V2"));
      default -> { }
    }
  }

  private String pick(String... choices) {
    return choices[random.nextInt(choices.length)];
  }

  /** One to three of them, as a list. */
  private String some(String... choices) {
    List<String> shuffled = new ArrayList<>(List.of(choices));
    Collections.shuffle(shuffled, random);
    return String.join(",", shuffled.subList(0, 1 + random.nextInt(3)));
  }
}
