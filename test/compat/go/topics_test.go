package compat

import (
	"os"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f *fixture) publishTo(name string) {
	f.Helper()
	f.topic = f.topicNamed(name)
	f.publish(name)
}

func TestANonPersistentTopicDeliversOnlyToThoseWhoAreConnected(t *testing.T) {
	f := setUp(t)
	f.topic = "non-" + f.topic
	producer := f.producer(pulsar.ProducerOptions{})
	f.send(producer, text("unheard"))
	consumer := f.consumer(pulsar.ConsumerOptions{})
	f.awaitReadyConsumers(1)
	f.send(producer, texts(numbers(0, 10)...)...)
	f.expect(consumer, numbers(0, 10)...)
}

func TestProducersAndConsumersFindNewPartitions(t *testing.T) {
	f := setUp(t)
	require.NoError(t, f.admin.Topics().Create(f.topicName(), 2))
	producer := f.producer(pulsar.ProducerOptions{
		PartitionsAutoDiscoveryInterval: 200 * time.Millisecond,
		MessageRouter: func(_ *pulsar.ProducerMessage, topic pulsar.TopicMetadata) int {
			return int(topic.NumPartitions()) - 1
		},
	})
	consumer := f.consumer(pulsar.ConsumerOptions{AutoDiscoveryPeriod: 200 * time.Millisecond})
	require.NoError(t, f.admin.Topics().Update(f.topicName(), 4))
	for deadline := f.deadline(); deadline.Err() == nil; {
		f.send(producer, text("probe"))
		if f.expect(consumer, "probe")[0].Topic() == f.topic+"-partition-3" {
			return
		}
	}
	t.Fatal("nothing went through the last partition")
}

func TestOneConsumerReadsSeveralTopics(t *testing.T) {
	f := setUpNamespace(t)
	consumer := f.consumer(pulsar.ConsumerOptions{Topics: []string{f.topicNamed("a"), f.topicNamed("b")}})
	f.publishTo("a")
	f.publishTo("b")
	assert.ElementsMatch(t, []string{"a", "b"}, valuesOf(f.receive(consumer, 2)))
}

func TestARegexConsumerFindsNewTopicsThatMatch(t *testing.T) {
	f := setUpNamespace(t)
	f.publishTo("other")
	f.publishTo("orders-old")
	consumer := f.consumer(pulsar.ConsumerOptions{
		TopicsPattern: f.topicNamed("orders-.*"), AutoDiscoveryPeriod: 200 * time.Millisecond,
	})
	f.expect(consumer, "orders-old")
	f.publishTo("orders-new")
	f.expect(consumer, "orders-new")
}

func TestATerminatedTopicRefusesProducersAndCanStillBeRead(t *testing.T) {
	f := setUp(t)
	producer := f.producer(pulsar.ProducerOptions{})
	ids := f.send(producer, texts(numbers(0, 5)...)...)
	producer.Close()
	last, err := f.admin.Topics().Terminate(f.topicName())
	require.NoError(t, err)
	assert.Equal(t, []int64{ids[4].LedgerID(), ids[4].EntryID()}, []int64{last.LedgerID, last.EntryID})
	_, err = f.tryProducer(pulsar.ProducerOptions{})
	require.ErrorContains(t, err, "TopicTerminatedError")

	f.expect(f.consumer(pulsar.ConsumerOptions{}), numbers(0, 5)...)
}

// Ours: Pulsar announces the end of the topic, at which this client hangs up
func TestReachingTheEndOfATerminatedTopicDisturbsNoOtherConsumer(t *testing.T) {
	f := setUp(t)
	f.publish("last")
	_, err := f.admin.Topics().Terminate(f.topicName())
	require.NoError(t, err)
	_, err = f.client.Subscribe(pulsar.ConsumerOptions{
		Topic: f.topic, SubscriptionName: "bystander", SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
	})
	require.NoError(t, err)
	addressOfBystander := func() string {
		stats, err := f.admin.Topics().GetStats(f.topicName())
		require.NoError(t, err)
		require.Len(t, stats.Subscriptions["bystander"].Consumers, 1)
		return stats.Subscriptions["bystander"].Consumers[0].Address
	}
	address := addressOfBystander()

	consumer := f.consumer(pulsar.ConsumerOptions{})
	f.acknowledge(consumer, f.expect(consumer, "last")...)
	_, err = consumer.GetLastMessageIDs()
	require.NoError(t, err)
	assert.Equal(t, address, addressOfBystander())
}

func TestTheLastMessageIdNamesTheLastMessageOfABatch(t *testing.T) {
	f := setUp(t)
	sent := f.send(f.producer(pulsar.ProducerOptions{BatchingMaxMessages: 5}), texts(numbers(0, 8)...)...)[7]
	ids, err := f.consumer(pulsar.ConsumerOptions{}).GetLastMessageIDs()
	require.NoError(t, err)
	require.Len(t, ids, 1)
	assert.Equal(t, sent.String(), ids[0].String())
	assert.EqualValues(t, 2, ids[0].BatchIdx())
}

func TestAReaderStartsInsideABatch(t *testing.T) {
	f := setUp(t)
	ids := f.send(f.producer(pulsar.ProducerOptions{BatchingMaxMessages: 5}), texts(numbers(0, 10)...)...)
	assert.Equal(t, numbers(8, 10), valuesOf(f.readAll(pulsar.ReaderOptions{StartMessageID: ids[7]})))
	inclusive := pulsar.ReaderOptions{StartMessageID: ids[7], StartMessageIDInclusive: true}
	assert.Equal(t, numbers(7, 10), valuesOf(f.readAll(inclusive)))
}

func (f *fixture) awaitNoSubscription() {
	f.Helper()
	f.eventually(func(t *assert.CollectT) {
		names, err := f.admin.Subscriptions().List(f.topicName())
		require.NoError(t, err)
		assert.Empty(t, names)
	})
}

func TestANonDurableSubscriptionEndsWithItsConsumer(t *testing.T) {
	f := setUp(t)
	f.publish(numbers(0, 5)...)
	for range 2 {
		consumer := f.consumer(pulsar.ConsumerOptions{SubscriptionMode: pulsar.NonDurable})
		f.acknowledge(consumer, f.expect(consumer, numbers(0, 5)...)...)
		consumer.Close()
		f.awaitNoSubscription()
	}
}

func TestOnlyTheLastConsumerMayUnsubscribe(t *testing.T) {
	f := setUp(t)
	options := pulsar.ConsumerOptions{Type: pulsar.Shared}
	leaver, other := f.consumer(options), f.consumer(options)
	require.Error(t, leaver.Unsubscribe())
	other.Close()
	require.NoError(t, leaver.Unsubscribe())
	f.awaitNoSubscription()
}

// Ours: Pulsar has transactions
func TestTransactionsAreRefusedAsNotSupported(t *testing.T) {
	t.Parallel()
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: os.Getenv("SERVICE_URL"), EnableTransaction: true})
	if err == nil {
		defer client.Close()
		_, err = client.NewTransaction(time.Minute)
	}
	require.ErrorContains(t, err, "not supported")
}
