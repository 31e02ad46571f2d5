package geminga.compat;

import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/** A case that holds for Geminga alone, and why. The driver leaves it out of a run against Pulsar. */
@Target(ElementType.METHOD)
@interface Ours {
  String value();
}
