package compat

import (
	"sync/atomic"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/spaolacci/murmur3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var keys = numbers(0, 40)

// Each value under every key.
func rounds(values ...string) []*pulsar.ProducerMessage {
	var messages []*pulsar.ProducerMessage
	for _, value := range values {
		for _, key := range keys {
			messages = append(messages, &pulsar.ProducerMessage{Key: key, Payload: []byte(value)})
		}
	}
	return messages
}

// Receives and acknowledges count messages in all, and returns each consumer's share.
func (f *fixture) receiveFromBoth(one, other pulsar.Consumer, count int) (ones, others []pulsar.Message) {
	f.Helper()
	deadline := f.deadline()
	for received := range count {
		select {
		case delivery := <-one.Chan():
			ones = append(ones, delivery.Message)
			f.acknowledge(one, delivery.Message)
		case delivery := <-other.Chan():
			others = append(others, delivery.Message)
			f.acknowledge(other, delivery.Message)
		case <-deadline.Done():
			f.Fatalf("only %d of %d messages came", received, count)
		}
	}
	return ones, others
}

func (f *fixture) expectWholeKeys(messages []pulsar.Message, values []string) {
	f.Helper()
	byKey := map[string][]pulsar.Message{}
	for _, message := range messages {
		byKey[message.Key()] = append(byKey[message.Key()], message)
	}
	require.NotEmpty(f, byKey)
	for key, ofKey := range byKey {
		assert.Equal(f, values, valuesOf(ofKey), "key %s", key)
	}
}

func (f *fixture) sticky(first, last int) pulsar.ConsumerOptions {
	policy, err := pulsar.NewKeySharedPolicySticky([]int{first, last})
	require.NoError(f, err)
	return pulsar.ConsumerOptions{Type: pulsar.KeyShared, KeySharedPolicy: policy}
}

// What the broker has last told a consumer.
type role struct{ atomic.Value }

func (r *role) BecameActive(pulsar.Consumer, string, int32)   { r.Store("active") }
func (r *role) BecameInactive(pulsar.Consumer, string, int32) { r.Store("standby") }

func (f *fixture) awaitRole(actual *role, expected string) {
	f.Helper()
	f.eventually(func(t *assert.CollectT) { assert.Equal(t, expected, actual.Load()) })
}

func TestAnExclusiveSubscriptionTakesOneConsumerAtATime(t *testing.T) {
	f := setUp(t)
	first := f.consumer(pulsar.ConsumerOptions{})
	_, err := f.tryConsumer(pulsar.ConsumerOptions{})
	require.ErrorContains(t, err, "ConsumerBusy")
	f.publish(numbers(0, 10)...)
	f.expect(first, numbers(0, 10)...)
	first.Close()
	f.expect(f.consumer(pulsar.ConsumerOptions{}), numbers(0, 10)...)
}

func TestAStandbyIsToldWhenItTakesOverAndGetsWhatWasNotAcknowledged(t *testing.T) {
	f := setUp(t)
	activeRole, standbyRole := &role{}, &role{}
	active := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Failover, EventListener: activeRole})
	standby := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Failover, EventListener: standbyRole})
	// Pulsar chooses by a hash of the names.
	if f.subscriptionStats(t).ActiveConsumerName == standby.Name() {
		active, standby, activeRole, standbyRole = standby, active, standbyRole, activeRole
	}
	f.awaitRole(activeRole, "active")
	f.awaitRole(standbyRole, "standby")
	f.publish(numbers(0, 10)...)
	require.NoError(t, active.AckCumulative(f.receive(active, 10)[3]))
	active.Close()
	f.awaitRole(standbyRole, "active")
	f.expect(standby, numbers(4, 10)...)
}

func TestASharedSubscriptionGivesEachMessageToOneConsumer(t *testing.T) {
	f := setUp(t)
	options := pulsar.ConsumerOptions{Type: pulsar.Shared, ReceiverQueueSize: 10}
	one, other := f.consumer(options), f.consumer(options)
	f.awaitReadyConsumers(2)
	f.send(f.producer(pulsar.ProducerOptions{BatchingMaxMessages: 5}), texts(numbers(0, 200)...)...)
	ones, others := f.receiveFromBoth(one, other, 200)
	assert.ElementsMatch(t, numbers(0, 200), valuesOf(append(ones, others...)))
	assert.NotEmpty(t, ones)
	assert.NotEmpty(t, others)
}

func TestTheHigherPriorityGetsEveryMessageWhileItHasRoom(t *testing.T) {
	f := setUp(t)
	low := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared, PriorityLevel: 1})
	high := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared})
	f.awaitReadyConsumers(2)
	f.publish(numbers(0, 20)...)
	f.acknowledge(high, f.expect(high, numbers(0, 20)...)[:15]...)
	high.Close()
	f.expect(low, numbers(15, 20)...)
}

func TestEachKeyGoesToOneConsumerInOrder(t *testing.T) {
	producers := map[string]pulsar.ProducerOptions{
		"single":  {},
		"batched": {BatchingMaxMessages: 120, BatcherBuilderType: pulsar.KeyBasedBatchBuilder},
	}
	forEach(t, producers, func(f *fixture, producing pulsar.ProducerOptions) {
		options := pulsar.ConsumerOptions{Type: pulsar.KeyShared}
		one, other := f.consumer(options), f.consumer(options)
		f.send(f.producer(producing), rounds(numbers(0, 4)...)...)
		ones, others := f.receiveFromBoth(one, other, 4*len(keys))
		f.expectWholeKeys(ones, numbers(0, 4))
		f.expectWholeKeys(others, numbers(0, 4))
	})
}

func TestStickyConsumersGetTheKeysOfTheirRanges(t *testing.T) {
	f := setUp(t)
	lower, upper := f.consumer(f.sticky(0, 32767)), f.consumer(f.sticky(32768, 65535))
	_, err := f.tryConsumer(f.sticky(30000, 40000))
	require.ErrorContains(t, err, "ConsumerAssignError")
	f.send(f.producer(pulsar.ProducerOptions{}), rounds(numbers(0, 3)...)...)

	lowers, uppers := f.receiveFromBoth(lower, upper, 3*len(keys))
	for half, messages := range [][]pulsar.Message{lowers, uppers} {
		f.expectWholeKeys(messages, numbers(0, 3))
		for _, message := range messages {
			assert.EqualValues(t, half, murmur3.Sum32([]byte(message.Key()))%65536/32768, "key %s", message.Key())
		}
	}
}

func TestAConsumerGoesOnAfterAnUnload(t *testing.T) {
	forEach(t, subscriptionTypes, func(f *fixture, kind pulsar.SubscriptionType) {
		consumer := f.consumer(pulsar.ConsumerOptions{Type: kind})
		producer := f.producer(pulsar.ProducerOptions{})
		f.unload()
		f.send(producer, texts(numbers(0, 10)...)...)
		f.expect(consumer, numbers(0, 10)...)
	})
}

func TestASeekBringsAcknowledgedMessagesBack(t *testing.T) {
	forEach(t, subscriptionTypes, func(f *fixture, kind pulsar.SubscriptionType) {
		ids := f.publish(numbers(0, 10)...)
		consumer := f.consumer(pulsar.ConsumerOptions{Type: kind, StartMessageIDInclusive: true})
		f.acknowledge(consumer, f.receive(consumer, 10)...)
		require.NoError(f, consumer.Seek(ids[6]))
		f.expect(consumer, numbers(6, 10)...)
	})
}
