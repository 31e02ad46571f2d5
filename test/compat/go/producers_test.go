package compat

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f *fixture) keyReader() crypto.KeyReader {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(f, err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	require.NoError(f, err)
	write := func(label string, der []byte) string {
		path := filepath.Join(f.TempDir(), "key.pem")
		require.NoError(f, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}), 0o600))
		return path
	}
	return crypto.NewFileKeyReader(write("PUBLIC KEY", public), write("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
}

func numbered(sequenceID int64, value string) *pulsar.ProducerMessage {
	return &pulsar.ProducerMessage{SequenceID: &sequenceID, Payload: []byte(value)}
}

var compressions = map[string]pulsar.CompressionType{
	"none": pulsar.NoCompression, "lz4": pulsar.LZ4, "zlib": pulsar.ZLib, "zstd": pulsar.ZSTD, "snappy": pulsar.SNAPPY,
}

func TestCompressedMessagesArriveUnchanged(t *testing.T) {
	forEach(t, compressions, func(f *fixture, compression pulsar.CompressionType) {
		var values []string
		for _, number := range numbers(0, 20) {
			values = append(values, strings.Repeat(number, 5000))
		}
		f.send(f.producer(pulsar.ProducerOptions{CompressionType: compression}), texts(values[:10]...)...)
		batching := pulsar.ProducerOptions{CompressionType: compression, BatchingMaxMessages: 5}
		f.send(f.producer(batching), texts(values[10:]...)...)
		f.expectStored(values...)
	})
}

func TestDeduplicationDropsWhatAProducerHasSentBeforeAnUnload(t *testing.T) {
	f := setUpNamespace(t)
	require.NoError(t, f.admin.Namespaces().SetDeduplicationStatus(f.namespace, true))
	first := f.producer(pulsar.ProducerOptions{Name: "till"})
	f.send(first, numbered(5, "0"), numbered(9, "1"))
	first.Close()
	f.unload()

	second := f.producer(pulsar.ProducerOptions{Name: "till"})
	f.send(second, numbered(9, "repeat"))
	f.send(second, numbered(10, "2"))
	f.expectStored(numbers(0, 3)...)
}

func TestAnExclusiveProducerKeepsOthersOutUntilItCloses(t *testing.T) {
	f := setUp(t)
	exclusive := pulsar.ProducerOptions{ProducerAccessMode: pulsar.ProducerAccessModeExclusive}
	first := f.producer(exclusive)
	_, err := f.tryProducer(exclusive)
	require.ErrorContains(t, err, "ProducerFenced")
	f.send(first, text("0"))
	f.unload()
	f.send(first, text("1"))
	first.Close()
	f.send(f.producer(exclusive), text("2"))
	f.expectStored(numbers(0, 3)...)
}

func TestAWaitingProducerStartsWhenTheExclusiveOneCloses(t *testing.T) {
	f := setUp(t)
	waiting := pulsar.ProducerOptions{ProducerAccessMode: pulsar.ProducerAccessModeWaitForExclusive}
	first := f.producer(waiting)
	outcome := make(chan error, 1)
	go func() {
		second, err := f.tryProducer(waiting)
		if err == nil {
			_, err = second.Send(t.Context(), text("20"))
		}
		outcome <- err
	}()
	for _, value := range numbers(0, 20) {
		f.send(first, text(value))
	}
	first.Close()
	select {
	case err := <-outcome:
		require.NoError(t, err)
	case <-f.deadline().Done():
		t.Fatal("the second producer still waits")
	}
	f.expectStored(numbers(0, 21)...)
}

func TestAMessageAboveTheSizeLimitArrivesWholeInChunks(t *testing.T) {
	f := setUp(t)
	large := make([]byte, 12<<20)
	rand.Read(large)
	_, err := f.producer(pulsar.ProducerOptions{}).Send(f.deadline(), &pulsar.ProducerMessage{Payload: large})
	require.ErrorIs(t, err, pulsar.ErrMessageTooLarge)
	f.send(f.producer(pulsar.ProducerOptions{EnableChunking: true}), &pulsar.ProducerMessage{Payload: large})

	consumer := f.consumer(pulsar.ConsumerOptions{})
	message := f.receive(consumer, 1)[0]
	assert.True(t, bytes.Equal(large, message.Payload()), "the payload differs")
	f.acknowledge(consumer, message)
	f.awaitEmptyBacklog()
}

func TestEncryptedMessagesAreReadableOnlyWithTheKey(t *testing.T) {
	f := setUp(t)
	keyReader := f.keyReader()
	for _, batchSize := range []uint{0, 2} {
		encryption := &pulsar.ProducerEncryptionInfo{KeyReader: keyReader, Keys: []string{"key"}}
		producer := f.producer(pulsar.ProducerOptions{Encryption: encryption, BatchingMaxMessages: batchSize})
		f.send(producer, texts("secret", "hidden")...)
	}
	opened := f.readAll(pulsar.ReaderOptions{Decryption: &pulsar.MessageDecryptionInfo{KeyReader: keyReader}})
	assert.Equal(t, []string{"secret", "hidden", "secret", "hidden"}, valuesOf(opened))

	keyless := &pulsar.MessageDecryptionInfo{ConsumerCryptoFailureAction: crypto.ConsumerCryptoFailureActionConsume}
	sealed := f.receive(f.consumer(pulsar.ConsumerOptions{Decryption: keyless}), 1)[0]
	assert.Contains(t, sealed.GetEncryptionContext().Keys, "key")
	assert.NotContains(t, string(sealed.Payload()), "secret")
}
