package compat

import (
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIndividualAcksSurviveAnUnload(t *testing.T) {
	forEach(t, subscriptionTypes, func(f *fixture, kind pulsar.SubscriptionType) {
		f.publish(numbers(0, 6)...)
		options := pulsar.ConsumerOptions{Type: kind}
		consumer := f.consumer(options)
		messages := f.receive(consumer, 6)
		f.acknowledge(consumer, messages[0], messages[2])
		require.NoError(f, consumer.AckIDList([]pulsar.MessageID{messages[3].ID(), messages[5].ID()}))
		consumer.Close()
		f.expectStillOwed(options, "1", "4")
	})
}

func TestACumulativeAckCoversEverythingUpToIt(t *testing.T) {
	f := setUp(t)
	f.publish(numbers(0, 10)...)
	consumer := f.consumer(pulsar.ConsumerOptions{})
	require.NoError(t, consumer.AckCumulative(f.receive(consumer, 10)[6]))
	consumer.Close()
	f.expectStillOwed(pulsar.ConsumerOptions{}, numbers(7, 10)...)
}

func TestAcksInsideABatchOutliveTheConsumer(t *testing.T) {
	forEach(t, subscriptionTypes, func(f *fixture, kind pulsar.SubscriptionType) {
		f.send(f.producer(pulsar.ProducerOptions{BatchingMaxMessages: 3}), texts(numbers(0, 6)...)...)
		options := pulsar.ConsumerOptions{Type: kind, EnableBatchIndexAcknowledgment: true}
		consumer := f.consumer(options)
		messages := f.receive(consumer, 6)
		f.acknowledge(consumer, messages[0], messages[2], messages[4])
		consumer.Close()
		f.publish(end)
		f.expect(f.consumer(options), "1", "3", "5", end)
	})
}

func TestANegativeAckBringsThatMessageBackAndCountsIt(t *testing.T) {
	f := setUp(t)
	f.publish(numbers(0, 5)...)
	consumer := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared, NackRedeliveryDelay: 10 * time.Millisecond})
	message := f.receive(consumer, 5)[2]
	for count := 1; count <= 3; count++ {
		consumer.Nack(message)
		message = f.expect(consumer, "2")[0]
		assert.EqualValues(t, count, message.RedeliveryCount())
	}
}

func TestAMessageThatKeepsFailingGoesToTheDeadLetterTopic(t *testing.T) {
	f := setUp(t)
	policy := &pulsar.DLQPolicy{MaxDeliveries: 2, DeadLetterTopic: f.topic + "-dead"}
	consumer := f.consumer(pulsar.ConsumerOptions{
		Type: pulsar.Shared, NackRedeliveryDelay: 10 * time.Millisecond, DLQ: policy,
	})
	f.publish("poison")
	for range policy.MaxDeliveries {
		consumer.Nack(f.expect(consumer, "poison")[0])
	}
	f.expect(f.consumer(pulsar.ConsumerOptions{Topics: []string{policy.DeadLetterTopic}}), "poison")
	f.awaitEmptyBacklog()
}

func TestARetriedMessageComesBackThroughTheRetryTopicAndThenGoesToTheDeadLetterTopic(t *testing.T) {
	f := setUp(t)
	policy := &pulsar.DLQPolicy{MaxDeliveries: 2, DeadLetterTopic: f.topic + "-dead", RetryLetterTopic: f.topic + "-retry"}
	consumer := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared, RetryEnable: true, DLQ: policy})
	f.publish("poison")
	for _, source := range []string{f.topic, policy.RetryLetterTopic, policy.RetryLetterTopic} {
		message := f.expect(consumer, "poison")[0]
		assert.Equal(t, source, message.Topic())
		consumer.ReconsumeLater(message, 200*time.Millisecond)
	}
	f.expect(f.consumer(pulsar.ConsumerOptions{Topics: []string{policy.DeadLetterTopic}}), "poison")
}

func TestAConsumerAtItsLimitOfUnacknowledgedMessagesIsPassedOverUntilItAcknowledges(t *testing.T) {
	f := setUpNamespace(t)
	require.NoError(t, f.admin.Topics().Create(f.topicName(), 0))
	require.NoError(t, f.admin.Topics().SetMaxUnackMessagesPerConsumer(f.topicName(), 10))
	f.eventually(func(t *assert.CollectT) {
		limit, err := f.admin.Topics().GetMaxUnackMessagesPerConsumer(f.topicName())
		require.NoError(t, err)
		assert.Equal(t, 10, limit)
	})
	blocked := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared, ReceiverQueueSize: 10})
	f.publish(numbers(0, 10)...)
	held := f.receive(blocked, 10)
	f.eventually(func(t *assert.CollectT) {
		assert.True(t, f.subscriptionStats(t).Consumers[0].BlockedConsumerOnUnAckedMsgs)
	})

	f.publish(numbers(10, 15)...)
	other := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared})
	f.expect(other, numbers(10, 15)...)
	other.Close()
	f.acknowledge(blocked, held...)
	f.expect(blocked, numbers(10, 15)...)
}

// Ours: Pulsar leaves ack time-outs to the client
func TestAPolicyMakesTheBrokerRedeliverWhatWasLeftUnacknowledged(t *testing.T) {
	f := setUpNamespace(t)
	f.postPolicy("ackTimeoutMs", "1000")
	f.publish("forgotten")
	consumer := f.consumer(pulsar.ConsumerOptions{Type: pulsar.Shared})
	again := f.expect(consumer, "forgotten", "forgotten")[1]
	assert.EqualValues(t, 1, again.RedeliveryCount())
	f.acknowledge(consumer, again)
	f.awaitEmptyBacklog()
}
