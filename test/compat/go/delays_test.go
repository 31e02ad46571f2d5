package compat

import (
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
)

// Pulsar may deliver this much early by default.
const tick = time.Second

func TestADelayedMessageWaitsForItsTimeAndHoldsUpNoOther(t *testing.T) {
	kinds := map[string]pulsar.SubscriptionType{"Shared": pulsar.Shared, "KeyShared": pulsar.KeyShared}
	forEach(t, kinds, func(f *fixture, kind pulsar.SubscriptionType) {
		consumer := f.consumer(pulsar.ConsumerOptions{Type: kind})
		producer := f.producer(pulsar.ProducerOptions{BatchingMaxMessages: 10})
		due := time.Now().Add(3 * time.Second).Truncate(time.Millisecond)
		f.send(producer, &pulsar.ProducerMessage{Payload: []byte("next year"), DeliverAfter: 365 * 24 * time.Hour})
		f.send(producer, text("now"))
		f.send(producer, &pulsar.ProducerMessage{Payload: []byte("soon"), DeliverAt: due})
		f.expect(consumer, "now", "soon")
		assert.LessOrEqual(f, time.Until(due), tick)
	})
}

func TestDelaysSurviveAnUnload(t *testing.T) {
	f := setUp(t)
	options := pulsar.ConsumerOptions{Type: pulsar.Shared}
	f.consumer(options).Close()
	due := time.Now().Add(3 * time.Second).Truncate(time.Millisecond)
	f.send(f.producer(pulsar.ProducerOptions{}),
		&pulsar.ProducerMessage{Payload: []byte("tomorrow"), DeliverAfter: 24 * time.Hour},
		&pulsar.ProducerMessage{Payload: []byte("soon"), DeliverAt: due})
	f.unload()
	f.expect(f.consumer(options), "soon")
	assert.LessOrEqual(t, time.Until(due), tick)
}

// Ours: Pulsar 4.2 has no fixed delay
func TestAPolicyDelaysEveryMessage(t *testing.T) {
	f := setUpNamespace(t)
	f.postPolicy("delayedDelivery", `{"active": true, "fixedDeliveryDelayInMillis": 2000}`)
	consumer := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared})
	due := time.Now().Add(2 * time.Second).Truncate(time.Millisecond)
	f.publish("plain")
	f.expect(consumer, "plain")
	assert.False(t, time.Now().Before(due), "it came early")
}
